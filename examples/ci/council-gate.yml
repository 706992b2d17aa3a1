# Copy to .github/workflows/. It needs the variable MODELYARD_SOURCE, the git URL that you install
# Modelyard from, and either the secret OPENROUTER_API_KEY, or MODELYARD_URL and MODELYARD_TOKEN.
name: Council gate

on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      # This is the pull request's merge commit, whose first parent shows the whole change.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"

      - name: Install Modelyard
        env:
          SOURCE: ${{ vars.MODELYARD_SOURCE }}
        run: pipx install --python python3.15 "git+$SOURCE"

      - name: Review the change
        id: review
        env:
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          MODELYARD_URL: ${{ vars.MODELYARD_URL }}
          MODELYARD_TOKEN: ${{ secrets.MODELYARD_TOKEN }}
        run: |
          status=0
          modelyard gate --snapshot "$GITHUB_SHA" --output-format sarif >"$RUNNER_TEMP/council.sarif" || status=$?
          # Without a verdict there are no findings to upload, and the file says why.
          if [ "$status" -le 1 ]; then echo "decided=true" >>"$GITHUB_OUTPUT"; else cat "$RUNNER_TEMP/council.sarif"; fi
          # Only a pass lets the change through. 3, nothing to review, is not one: the change may be
          # just a lock file, but it may also be just a secret or a file too large to read.
          exit "$status"

      - name: Show the findings on the pull request
        if: always() && steps.review.outputs.decided
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/council.sarif
