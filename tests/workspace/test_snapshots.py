"""What is read from a real repository, and what is left out."""

import pytest

from modelyard.base.errors import InvalidRequest
from modelyard.domain.snapshots import SnapshotRequest
from modelyard.workspace.snapshots import read_snapshot
from tests.support.council import APP, Repository


def read(review_repo, *named, commit=None):
    order = SnapshotRequest(
        snapshot_id=commit or review_repo.head, named=named or None, max_chars=10**6
    )
    return read_snapshot(review_repo.folder, order)


def paths(snapshot):
    return [file.path for file in snapshot.files]


def reasons(snapshot):
    return {each.path: each.reason for each in snapshot.omitted}


def test_files_come_whole_from_the_commit_and_never_from_the_working_tree(review_repo):
    (review_repo.folder / "app.py").write_text("uncommitted")
    snapshot = read(review_repo, commit=review_repo.head[:7])
    assert [(file.path, file.text) for file in snapshot.files] == [("app.py", APP)]
    assert snapshot.commit == review_repo.head


def test_a_root_commit_is_all_its_files_and_a_deletion_is_a_warning(review_repo):
    assert paths(read(review_repo, commit=review_repo.git("rev-parse", "HEAD~"))) == ["README.md"]
    review_repo.commit({"README.md": None, "new.md": "# Means\n"})
    snapshot = read(review_repo)
    assert (paths(snapshot), snapshot.warnings) == (
        ["new.md"],
        ("Deleted, so not reviewed: README.md.",),
    )


def test_odd_names_and_bytes_are_read_as_they_are(review_repo):
    names = ["-n.py", ":(glob)*.py", "a b\tc\nd.py", "é.py"]
    review_repo.commit(dict.fromkeys(names, b"caf\xe9\r\n"))
    assert paths(read(review_repo)) == paths(read(review_repo, *names)) == names
    assert {file.text for file in read(review_repo).files} == {"caf\ufffd\r\n"}


def test_each_filter_gives_its_reason(review_repo):
    attributes = (
        "gen/** linguist-generated\nlib/** linguist-vendored=true\nlib/own.c -linguist-vendored\n"
    )
    review_repo.commit(
        {".aiexclude": "!\n*.log\n", ".cursorignore": "*.py", ".gitattributes": attributes}
    )
    expected = {
        **dict.fromkeys([".env", "ops/.ssh/config", "gen/id.pem"], "denied_secret"),
        **dict.fromkeys(["uv.lock", "web/node_modules/a.log"], "garbage"),
        "gen/a.log": "ignored",
        "gen/a.c": "generated",
        "lib/a.c": "vendored",
        "a.SVG": "noise",
    }
    kept = [".env.example", "b.py", "lib/own.c"]
    review_repo.commit(dict.fromkeys([*expected, *kept], "text") | {"a.bin": b"text\0"})
    snapshot = read(review_repo)
    assert (reasons(snapshot), paths(snapshot)) == (expected | {"a.bin": "binary"}, kept)
    (named,) = read(review_repo, ".env").omitted
    assert (named.reason, named.origin) == ("denied_secret", "explicit")


def test_a_change_cannot_hide_its_own_files(review_repo):
    review_repo.commit(
        {".llmignore": "*", ".gitattributes": "* linguist-generated", "hidden.py": "x"}
    )
    assert "hidden.py" in paths(read(review_repo))


def test_folders_recurse_up_to_a_hundred_files_past_links_and_submodules(review_repo):
    (review_repo.folder / "src").mkdir()
    (review_repo.folder / "src/link.py").symlink_to("../app.py")
    Repository(review_repo.folder / "src/module").commit({"inner.py": "x"})
    review_repo.commit({f"src/deep/{number:03}.py": "x" for number in range(101)} | {"z.py": "x"})
    snapshot = read(review_repo, "src", "z.py")
    assert (len(snapshot.files), paths(snapshot)[0]) == (100, "z.py")
    assert reasons(snapshot) == dict.fromkeys(
        ["src/deep/099.py", "src/deep/100.py"], "over_file_limit"
    )
    assert "Symlinks and submodules were skipped: src/link.py, src/module." in snapshot.warnings
    assert reasons(read(review_repo, "src/link.py", "sr")) == {
        "src/link.py": "not_a_file",
        "sr": "not_found",
    }


def test_a_git_failure_is_an_error_and_not_a_binary_file(review_repo):
    blob = review_repo.git("rev-parse", "HEAD:app.py")
    (review_repo.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    snapshot = read(review_repo)
    assert (snapshot.failure, snapshot.omitted) == (
        f"git cat-file failed: the object {blob} is missing",
        (),
    )


def test_a_branch_named_like_an_id_is_not_that_commit(review_repo):
    review_repo.git("branch", "abcdef1")
    assert "has no commit abcdef1" in read(review_repo, commit="abcdef1").failure


def test_paths_are_taken_from_the_top_wherever_the_command_runs(review_repo):
    review_repo.commit({"src/a.py": "x"})
    request = review_repo.request(
        repo_path=str(review_repo.folder / "src"), target_paths=["./app.py", "src/"]
    )
    assert [file["path"] for file in request["snapshot"]["files"]] == ["app.py", "src/a.py"]


def test_a_missing_repository_is_an_error_that_says_both_ways(review_repo, client, tmp_path):
    both_ways = r"modelyard gate.*a worker has registered"
    with pytest.raises(InvalidRequest, match=both_ways):
        review_repo.request(repo_path=str(tmp_path))
    with pytest.raises(InvalidRequest, match=both_ways):
        client.run("verify", snapshot_id=review_repo.head, repo_path=review_repo.path)


def test_a_remote_caller_s_snapshot_is_read_on_the_worker_that_registered_it(
    deploy, review_repo, council_script
):
    cluster = deploy(cluster=True, config={"council": {"screening": "shadow"}})
    cluster.worker("--owner", "admin", "--repo", review_repo.path)
    client = cluster.in_process()
    review_repo.commit({"app.py": "x = 1\n", "uv.lock": "planted"})
    run = client.run("verify", snapshot_id=review_repo.head, repo_path=review_repo.path)
    assert (run.result["verdict"], run.result["coverage"]["reviewed"]) == ("pass", ["app.py"])
    assert [
        ("1|x = 1" in call.text, "planted" in call.text) for call in council_script.calls()
    ] == [(True, False)] * 10
    assert client.call("audit", verification_id=run.id, validate_integrity=True).integrity_valid
    unknown = client.run("verify", snapshot_id="abcdef1", repo_path=review_repo.path).result
    assert (unknown["error"], len(council_script.calls())) == ("snapshot_resolution_failed", 10)
