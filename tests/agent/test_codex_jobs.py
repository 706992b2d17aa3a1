import json

import pytest
import yaml

from modelyard.base.errors import Conflict, InvalidRequest, NotFound
from modelyard.operations.registry import OPERATIONS
from tests.support.codex import runs, says
from tests.support.driver import outcomes
from tests.support.processes import eventually
from tests.support.provider import Hold, error

REVIEWED = {
    "findings": [],
    "overall_correctness": "patch is correct",
    "overall_explanation": "Nothing is wrong.",
    "overall_confidence_score": 0.9,
}
FINDING = {
    "severity": "high",
    "title": "Lost update",
    "body": "Two writers race.",
    "file": "README.md",
    "line_start": 1,
    "line_end": 2,
    "confidence": 0.8,
    "recommendation": "Take a lock.",
}
CHALLENGED = {"verdict": "approve", "summary": "Risky.", "findings": [FINDING], "next_steps": []}


def test_a_review_is_of_the_uncommitted_changes_or_else_of_the_branch(laptop, provider, repo):
    provider.always("codex", says(json.dumps(REVIEWED)))
    repo.git("switch", "--create", "feature")
    repo.commit({"a.py": "a = 1\n"})
    assert laptop.run("codex_review", repo_path=repo.path).result == {
        "model": "codex:",
        "output": "Nothing is wrong.",
        "reviewed": "the branch against main",
    }
    assert repo.git("rev-parse", "main") in provider.calls[0].text
    repo.write({"untracked.py": "b = 2\n"})
    assert (
        laptop.run("codex_review", repo_path=repo.path).result["reviewed"]
        == "the uncommitted changes"
    )
    based = laptop.run("codex_review", repo_path=repo.path, base="HEAD~1", scope="working-tree")
    assert based.result["reviewed"] == "the branch against HEAD~1"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "nothing to review"),
        ({"scope": "working-tree"}, "is clean"),
        ({"base": "nope"}, "no nope"),
    ],
)
def test_a_review_of_nothing_fails_without_a_call(laptop, provider, repo, fields, cause):
    run = laptop.run("codex_review", repo_path=repo.path, **fields)
    assert (run.status, provider.calls) == ("failed", [])
    assert cause in run.error.message
    assert "codex::" not in run.error.message


def test_an_adversarial_review_is_shown_a_small_change_but_no_secret(laptop, provider, repo):
    provider.always("codex", says(json.dumps(CHALLENGED)))
    repo.write({"README.md": "one\n2\nthree\n", "new.py": "fresh = 1\n", ".env": "KEY=hunter2\n"})
    result = laptop.run("codex_adversarial_review", repo_path=repo.path, focus="races").result
    assert (result["verdict"], result["findings"]) == ("needs-attention", [FINDING])
    assert "Lost update (README.md:1-2)" in result["output"]
    (call,) = provider.calls
    assert all(part in call.text for part in ("+2", "+fresh = 1", "races"))
    assert "hunter2" not in call.text
    assert call.body["text"]["format"]["strict"]

    repo.write({"third.py": "c = 3\n"})
    laptop.run("codex_adversarial_review", repo_path=repo.path)
    assert "third.py" in provider.calls[1].text
    assert "+fresh" not in provider.calls[1].text


def test_a_review_in_the_wrong_form_is_a_failure(laptop, provider, repo):
    provider.always("codex", says("Looks fine."))
    repo.write({"new.py": "x\n"})
    run = laptop.run("codex_adversarial_review", repo_path=repo.path)
    assert (run.status, run.result, run.steps[0].output) == ("failed", None, "Looks fine.")


def test_a_job_never_falls_back(laptop, embedded_client, provider, repo):
    provider.always("codex", error(500))
    run = laptop.run("codex_rescue", repo_path=repo.path, prompt="Help")
    assert (run.status, run.result, outcomes(run)) == ("failed", None, ["unavailable"])
    with pytest.raises(InvalidRequest, match="does not run codex"):
        embedded_client.call("codex_rescue", repo_path=repo.path, prompt="Help")


def test_a_rescue_resumes_its_thread_and_counts_only_its_own_tokens(laptop, provider, repo):
    rescue = {"repo_path": repo.path, "resume": True}
    with pytest.raises(InvalidRequest, match="no Codex thread"):
        laptop.call("codex_rescue", prompt="Go on", **rescue)
    provider.always("codex", runs("echo fixed > fix.txt", then=says("Fixed.")), task="Go on")
    provider.always("codex", says("It is the cache."))
    first = laptop.run("codex_rescue", prompt="Why is it slow?", repo_path=repo.path, effort="none")
    second = laptop.run("codex_rescue", prompt="Go on", write=True, **rescue)
    third = laptop.run("codex_rescue", prompt="--help", **rescue)
    assert (repo.folder / "fix.txt").read_text() == "fixed\n"
    assert all(said in str(provider.calls[-1].body) for said in ("It is the cache.", "Fixed."))
    assert [run.input_tokens for run in (first, second, third)] == [10, 20, 10]


def test_a_thread_that_could_write_cannot_once_it_is_resumed_to_read(laptop, provider, repo):
    provider.always("codex", runs("echo hi > new.txt"), task="Look")
    provider.always("codex", says("Done."))
    laptop.run("codex_rescue", prompt="Fix it", repo_path=repo.path, write=True)
    run = laptop.run("codex_rescue", prompt="Look", repo_path=repo.path, resume=True)
    assert "new.txt" in run.result["output"]
    assert not (repo.folder / "new.txt").exists()


def test_jobs_show_progress_and_are_found_by_the_start_of_their_ids(laptop, provider, repo):
    provider.always("codex", runs("echo looking", then=Hold()))
    job = {"repo_path": repo.path, "prompt": "Help", "write": True}
    run_id = laptop.start("codex_rescue", **job)
    short = {"task_id": run_id[:6], "json": True}
    (line,) = eventually(lambda: laptop.call("codex_status", **short).jobs[0].progress)
    assert "echo looking" in line
    with pytest.raises(Conflict, match="still running"):
        laptop.call("codex_result", **short)
    with pytest.raises(Conflict, match="still working"):
        laptop.call("codex_rescue", resume=True, **job)
    assert "another job is editing" in laptop.run("codex_rescue", **job).error.message

    laptop.call("codex_cancel", **short)
    assert laptop.call("codex_result", **short).status == "cancelled"
    assert [each.status for each in laptop.call("codex_status").jobs] == ["failed", "cancelled"]
    with pytest.raises(Conflict, match="already ended"):
        laptop.call("codex_cancel", **short)
    with pytest.raises(NotFound):
        laptop.call("codex_result", task_id="zzz")


@pytest.mark.parametrize(
    ("tool", "fields", "cause"),
    [
        ("codex_review", {"focus": "x"}, "unknown key 'focus'"),
        ("codex_review", {"base": "--output=x"}, "base"),
        ("codex_review", {"repo_path": None}, "repo_path is required"),
        ("codex_rescue", {"prompt": "x", "resume": True, "fresh": True}, "contradict"),
        ("codex_rescue", {"prompt": "x", "local_only": True}, "local_only forbids"),
    ],
)
def test_a_bad_job_is_refused(laptop, repo, tool, fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        laptop.call(tool, **{"repo_path": repo.path} | fields)


@pytest.mark.anyio
async def test_a_stdio_server_inside_a_repository_works_there_and_sends_progress(
    with_codex, provider, repo
):
    provider.always("codex", runs("sleep 1.2; cat README.md"))
    messages = []

    async def on_progress(figure, total, message):
        messages.append(message)

    async with with_codex().mcp_stdio(cwd=repo.folder) as client:
        arguments = {"prompt": "Read it", "background": False}
        done = await client.call_tool("codex_rescue", arguments, progress_callback=on_progress)
        again = await client.call_tool(
            "codex_result", {"task_id": done.structured_content["run_id"]}
        )
    assert "three" in done.structured_content["result"]["output"]
    assert again.structured_content == done.structured_content
    assert any("cat README.md" in message for message in messages)


def test_one_command_installs_six_slash_commands_and_keeps_a_users_edits(deploy):
    deployment = deploy()
    assert deployment.cli("codex", "install-commands").returncode == 0
    files = sorted((deployment.folder / ".claude/commands/cdx").glob("*.md"))
    tools = {operation.name for operation in OPERATIONS if operation.name.startswith("codex_")}
    assert {file.read_text().split("`")[1] for file in files} == tools
    assert len(files) == 6
    assert all(yaml.safe_load(file.read_text().split("---\n")[1])["description"] for file in files)
    files[0].write_text("mine")
    assert "--force" in deployment.cli("codex", "install-commands").stderr
    assert files[0].read_text() == "mine"
