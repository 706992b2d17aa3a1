import json

import pytest

from modelyard.base.errors import InvalidRequest
from tests.support.codex import CODEX_KEY, codex_config, runs, says
from tests.support.driver import outcomes, task
from tests.support.provider import answer, error


def test_codex_answers_a_consult_and_user_text_is_never_a_flag(laptop, provider):
    provider.always("codex", says("A lease expires.\nSTATUS: DONE | explained"))
    prompt = "--dangerously-bypass-approvals-and-sandbox $(id) implement it"
    run = laptop.run("consult_codex", prompt=prompt, model="gpt-5.5", effort="xhigh")
    assert (run.result["model"], run.result["output"]) == ("codex:gpt-5.5", "A lease expires.")
    assert (run.input_tokens, run.output_tokens, run.cost_usd) == (10, 5, 0)
    (call,) = provider.calls
    assert call.text.endswith(prompt)
    assert call.text.startswith("Instructions:\nYou are")
    assert call.body["reasoning"]["effort"] == "xhigh"


def test_without_a_repository_codex_is_in_an_empty_folder_and_sees_no_secret(laptop, provider):
    provider.always("codex", runs("echo files: $(ls -A | wc -l); env"))
    output = laptop.run("consult_codex", prompt="Look around").result["output"]
    assert "files: 0" in output
    assert "PATH=" in output
    assert not any(secret in output for secret in ("sk-planted", "MODELYARD", "SCRIPTED_KEY"))


@pytest.mark.parametrize(
    ("access", "written"),
    [({}, False), ({"sandbox": "workspace-write"}, True), ({"full_auto": True}, True)],
)
def test_codex_edits_the_working_tree_only_with_write_access(
    laptop, provider, repo, access, written
):
    provider.always("codex", runs("cat README.md; echo hi > new.txt"))
    run = laptop.run("consult_codex", prompt="Add a file", repo_path=repo.path, **access)
    assert "three" in run.result["output"]
    assert (repo.folder / "new.txt").exists() is written


def test_a_failed_codex_falls_back_unless_it_was_to_write(laptop, provider, repo):
    provider.always("codex", error(401, f"bad key {CODEX_KEY}"))
    read = laptop.run("consult_codex", prompt="Explain", repo_path=repo.path)
    assert outcomes(read) == ["auth_error", "ok"]
    assert read.result["model"].startswith("requesty")
    assert "could not see the repository" in read.result["notes"][0]
    assert CODEX_KEY not in read.model_dump_json()
    write = laptop.run("consult_codex", prompt="Edit", repo_path=repo.path, full_auto=True)
    assert (write.status, outcomes(write)) == ("failed", ["auth_error"])


def test_the_coding_ladder_starts_with_codex(laptop, provider):
    provider.always("", error(503))
    run = laptop.ask(model=None, task_type="code", complexity=5, unattended=True)
    assert [attempt.model for attempt in run.steps[0].attempts][:3] == [
        "codex:",
        "glm:glm-5.1",
        "openrouter:deepseek/deepseek-v4-pro",
    ]


@pytest.mark.parametrize(
    ("start", "climbed"),
    [
        ("codex", ["codex", "gemini"]),
        ("glm-direct", ["glm", "openrouter", "codex", "gemini"]),
        ("deepseek-coder", ["openrouter", "glm", "codex", "gemini"]),
        ("requesty", ["requesty", "codex", "glm", "openrouter", "gemini"]),
    ],
)
def test_codex_has_its_place_on_the_escalation_ladders(laptop, provider, start, climbed):
    provider.always("codex", says("STATUS: BLOCKED | stuck"))
    provider.always("", answer("STATUS: BLOCKED | stuck"))
    assert laptop.run_plan(task("a", model=start)).status == "waiting"
    assert [call.provider for call in provider.calls] == climbed


def test_codexs_own_mcp_servers_are_not_started(deploy, provider, tmp_path):
    server = {"command": "touch", "args": [str(tmp_path / "started")]}
    config = codex_config(tmp_path, provider, mcp_servers={"my-tools": server})
    provider.always("codex", runs("sleep 0.3", then=says("hi")))
    assert deploy(config=config).in_process().ask("codex").result["output"] == "hi"
    assert not (tmp_path / "started").exists()


def test_codexs_own_config_cannot_give_a_writer_the_network(deploy, provider, repo, tmp_path):
    config = codex_config(tmp_path, provider, sandbox_workspace_write={"network_access": True})
    provider.always("codex", runs("echo off=$CODEX_SANDBOX_NETWORK_DISABLED"))
    laptop = deploy(config=config).in_process()
    run = laptop.run("consult_codex", prompt="Edit", repo_path=repo.path, full_auto=True)
    assert "off=1" in run.result["output"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sandbox": "workspace-write"}, "repo_path is required"),
        ({"repo_path": "relative/path"}, "absolute path"),
        ({"repo_path": "/"}, "not in a git repository"),
        ({"model": "--oss"}, "not a model id"),
        ({"timeout": 600_001}, "timeout"),
        ({"sandbox": "read-only", "full_auto": True}, "full_auto means"),
        ({"local_only": True}, "local_only forbids"),
    ],
)
def test_bad_input_is_refused_before_codex_starts(laptop, provider, fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        laptop.call("consult_codex", prompt="Edit", **fields)
    assert provider.calls == []


def test_a_server_lends_its_codex_and_its_repositories_to_the_admin_alone(
    with_codex, provider, repo, tmp_path
):
    deployment = with_codex()
    (link := tmp_path / "link").symlink_to(repo.folder)
    server = deployment.serve("--repo", str(link))
    admin = deployment.driver(server)
    member = deployment.driver(server, admin.call("add_user", name="member").token)
    provider.always("codex", says("hi"))

    assert (
        admin.run("consult_codex", prompt="Hi", repo_path=repo.path + "/").result["output"] == "hi"
    )
    assert member.run("consult_codex", prompt="Hi").result["model"].startswith("requesty")
    for driver, path in [(member, repo.path), (admin, str(tmp_path)), (admin, f"{repo.path}/..")]:
        with pytest.raises(InvalidRequest, match="has registered"):
            driver.call("consult_codex", prompt="Hi", repo_path=path)

    repo.folder.rename(tmp_path / "elsewhere")
    repo.folder.symlink_to(tmp_path / "elsewhere")
    swapped = admin.run("codex_review", repo_path=repo.path)
    assert "no longer the repository" in swapped.error.message
    assert len([call for call in provider.calls if call.provider == "codex"]) == 1


def test_doctor_finds_codex(with_codex):
    findings = json.loads(with_codex().cli("doctor", "--json").stdout)["findings"]
    assert [each["status"] for each in findings if each["subject"] == "codex"] == ["warning"]
