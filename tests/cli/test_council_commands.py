"""`modelyard gate`, `council`, `setup-key` and `runs feedback`, as real processes."""

import json

import pytest

from tests.support.council import GLM, SYNTHESIS, ask, finding, report
from tests.support.deployment import ADMIN_TOKEN, ROOT
from tests.support.processes import eventually
from tests.support.provider import error

FILE_KEYCHAIN = {
    "PYTHONPATH": str(ROOT),
    "PYTHON_KEYRING_BACKEND": "tests.support.file_keyring.FileKeyring",
}


@pytest.fixture
def remote(shared_cluster):
    """The command line as a client of a team server, which has no clone."""
    server = {"MODELYARD_URL": shared_cluster.server.url, "MODELYARD_TOKEN": ADMIN_TOKEN}
    unset = {"MODELYARD_REDIS_URL": None, "MODELYARD_DATABASE_URL": None}
    return lambda *arguments, **more: shared_cluster.cli(*arguments, **server | unset | more)


def gate(cli, review_repo, *arguments):
    return cli("gate", "--snapshot", review_repo.head, "--repo", review_repo.path, *arguments)


@pytest.mark.parametrize("where", ["embedded", "team server"])
def test_the_gate_reads_a_merge_commit_in_a_full_and_a_shallow_clone(
    where, request, deploy, review_repo, council_script
):
    cli = deploy().cli if where == "embedded" else request.getfixturevalue("remote")
    review_repo.git("switch", "--create", "topic", "HEAD~")
    review_repo.commit({"topic.py": "x = 1\n"})
    review_repo.git("switch", "main")
    review_repo.git("merge", "--no-ff", "topic", "--message", "Merge")
    for clone, reviewed in [
        (review_repo, ["topic.py"]),
        (review_repo.shallow_clone(1), ["README.md", "app.py", "topic.py"]),
    ]:
        done = gate(cli, clone, "--output-format", "json")
        result = json.loads(done.stdout)
        assert (done.returncode, result["coverage"]["reviewed"]) == (0, reviewed)
        assert ("shallow" in str(result["expansion_warnings"])) == (clone is not review_repo)


def test_a_fail_exits_1_in_each_format_and_its_text_stays_text(remote, review_repo, council_script):
    sly = "Bad {0} [link](x)\n::error::forged\n## Heading \x1b[2J ##[error]"
    findings = [finding(description=sly), finding("minor", "Vague.", "other.py")]
    council_script.on("chair", report(*findings, verdict="rejected", rationale=sly))
    text, markdown, sarif = (
        gate(remote, review_repo, "--file-paths", "app.py", "README.md", "--output-format", form)
        for form in ("text", "markdown", "sarif")
    )
    assert (text.returncode, markdown.returncode, sarif.returncode) == (1, 1, 1)
    assert text.stdout.startswith("Council Verification Result: FAIL\n")
    assert not any(mark in text.stdout for mark in ("\n::", "\x1b", "##["))
    assert not any(mark in markdown.stdout for mark in ("\n::", "\x1b", "##[", "\n## "))
    assert "### Files reviewed (2)" in markdown.stdout
    blocker, advice = json.loads(sarif.stdout)["runs"][0]["results"]
    assert (blocker["level"], advice["level"]) == ("error", "note")
    assert r"Bad {{0}} \[link\](x)" in blocker["message"]["text"]
    assert blocker["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "app.py"},
        "region": {"startLine": 2},
    }


def test_an_error_or_an_unclear_verdict_exits_2_and_nothing_to_review_3(
    remote, review_repo, council_script
):
    refused = gate(remote, review_repo, "--file-paths", "../app.py")
    assert (refused.returncode, "could leave the repository" in refused.stderr) == (2, True)
    council_script.on(None, error(401))
    unclear = gate(remote, review_repo, "--output-format", "sarif")
    (run,) = json.loads(unclear.stdout)["runs"]
    assert (unclear.returncode, run["invocations"][0]["executionSuccessful"]) == (2, False)
    assert "results" not in run
    review_repo.commit({"uv.lock": "x"})
    assert gate(remote, review_repo).returncode == 3


def test_council_prints_the_answer_and_its_transcript_can_be_read(remote, council_script):
    council_script.on("draft", error(401), model=GLM)
    done = remote("council", "-", stdin="Shard it?")
    assert done.returncode == 0
    assert done.stdout.startswith("### Chairman's Synthesis — 3 of 4 models\n")
    run_id = done.stdout.partition("Run id: ")[2].split()[0]
    stages = json.loads(remote("runs", "audit", run_id).stdout)["stages"]
    assert stages["result"]["answer"] == SYNTHESIS


def test_feedback_counts_down_to_calibration(deploy, review_repo, council_script):
    deployment = deploy()
    run = deployment.in_process().run("verify", **review_repo.request())
    done = deployment.cli("runs", "feedback", run.id, "--overturned")
    assert done.stdout == "Recorded. Calibration starts after 9 more.\n"


@pytest.mark.parametrize(
    ("typed", "backend", "cause"),
    [
        (" \n", FILE_KEYCHAIN, "the key is empty"),
        ("sk-1", {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}, "no unlocked"),
        ("sk-1", {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}, "no unlocked"),
    ],
)
def test_setup_key_exits_1_on_empty_input_or_with_no_keychain(deploy, typed, backend, cause):
    done = deploy(keys=[]).cli("setup-key", "--stdin", stdin=typed, **backend)
    assert (done.returncode, cause in done.stderr) == (1, True)


def test_a_running_worker_takes_up_a_saved_key_and_the_environment_outranks_it(
    deploy, council_script
):
    cluster = deploy(cluster=True, keys=[])
    cluster.worker(keys=["glm"], **FILE_KEYCHAIN)
    client = cluster.in_process()
    for provider in ("glm", "openrouter"):
        done = cluster.cli(
            "setup-key", provider, "--stdin", stdin="sk-saved-key\n", **FILE_KEYCHAIN
        )
        assert (done.returncode, "sk-saved" in done.stdout + done.stderr) == (0, False)
    eventually(lambda: client.call("council_health_check", deep=False).key_source == "keychain")
    assert ask(client)[0].result["status"] == "complete"
    assert council_script.calls()[-1].headers["Authorization"] == "Bearer sk-saved-key"
    client.ask("glm:glm")
    assert "planted" in council_script.calls()[-1].headers["Authorization"]
