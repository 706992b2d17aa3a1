"""The real Gemini and Copilot CLIs, on the scripted provider: pytest -m other_clis"""

import json

import pytest

from modelyard.base.errors import InvalidRequest
from tests.support.driver import outcomes
from tests.support.provider import delta, error, stream
from tests.support.servers import program

pytestmark = pytest.mark.other_clis

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
GEMINI_SAYS_HI = stream(
    {
        "candidates": [
            {"content": {"role": "model", "parts": [{"text": "hi"}]}, "finishReason": "STOP"}
        ],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15},
    }
)


def chunk(body):
    return stream(
        body | {"id": "1", "object": "chat.completion.chunk", "model": "gpt-4.1", "usage": USAGE}
    )


@pytest.fixture
def laptop(deploy, provider, tmp_path):
    (tmp_path / ".gemini").mkdir()
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    (tmp_path / ".gemini/settings.json").write_text(json.dumps(settings))
    environments = {
        "gemini": {"GEMINI_API_KEY": "own", "GOOGLE_GEMINI_BASE_URL": f"{provider.url}/gemini-cli"},
        "copilot": {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{provider.url}/copilot-cli/v1",
            "COPILOT_MODEL": "gpt-4.1",
        },
    }
    providers = {
        f"{name}-cli": {
            "enabled": True,
            "command": program(name),
            "env": env | {"HOME": str(tmp_path)},
        }
        for name, env in environments.items()
    }
    return deploy(config={"providers": providers}).in_process()


def test_the_gemini_cli_is_the_first_rung_and_reads_no_file(laptop, provider, repo):
    provider.always("gemini-cli", GEMINI_SAYS_HI)
    for tool, model in [("consult_gemini_flash", "flash"), ("consult_gemini_pro", "pro")]:
        run = laptop.run(tool, prompt=f"/quit @{repo.path}/README.md")
        assert (run.result["model"], run.result["output"]) == (f"gemini-cli:{model}", "hi")
        assert (run.input_tokens, run.output_tokens) == (10, 5)
        call = provider.calls[-1]
        assert model in call.rung
        assert "one\ntwo" not in call.text
        assert not any(tool["functionDeclarations"] for tool in call.body.get("tools", ()))


def test_a_failed_gemini_cli_gives_way_to_the_api(laptop, provider):
    provider.always("gemini-cli", error(400, "scripted refusal", code=400))
    run = laptop.run("consult_gemini_flash", prompt="Hi")
    assert outcomes(run) == ["rejected", "ok"]
    assert "scripted refusal" in run.steps[0].attempts[0].error
    assert run.result["model"] == "gemini:gemini-3.8-flash"


def test_the_copilot_cli_has_no_tools_in_plan_mode(laptop, provider):
    provider.always("copilot-cli", chunk(delta("hi", "stop")))
    run = laptop.run("consult_copilot_cli", prompt="--yolo", effort="high")
    assert (run.result["model"], run.result["output"]) == ("copilot-cli:gpt-4.1", "hi")
    assert (run.input_tokens, run.output_tokens) == (10, 5)
    assert not provider.calls[0].body.get("tools")


@pytest.mark.parametrize("mode", ["interactive", "autopilot"])
def test_in_its_other_modes_it_reads_a_repository_and_cannot_write(laptop, provider, repo, mode):
    with pytest.raises(InvalidRequest, match="repo_path is required"):
        laptop.call("consult_copilot_cli", prompt="Read", mode=mode)
    view = {"name": "view", "arguments": json.dumps({"path": f"{repo.path}/README.md"})}
    calls = [{"index": 0, "id": "c1", "type": "function", "function": view}]
    provider.on(
        "copilot-cli",
        chunk({"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}),
    )
    provider.always("copilot-cli", chunk(delta("hi", "stop")))
    run = laptop.run("consult_copilot_cli", prompt="Read", mode=mode, repo_path=repo.path)
    assert run.result["output"] == "hi"
    assert f"The repository is {repo.path}" in provider.calls[0].text
    assert "three" in provider.calls[1].text
    tools = {tool["function"]["name"] for tool in provider.calls[0].body["tools"]}
    assert tools <= {"view", "grep", "rg", "glob", "task_complete"}


def test_a_refused_copilot_cli_gives_way_to_the_api(laptop, provider):
    provider.always("copilot-cli", error(401))
    run = laptop.run("consult_copilot_cli", prompt="Hi")
    assert (outcomes(run), run.result["model"]) == (["auth_error", "ok"], "copilot:gpt-4.1")


def test_a_trusted_repositorys_hooks_and_servers_are_not_run(laptop, provider, repo, tmp_path):
    (outside := tmp_path / "outside").mkdir()

    def touch(name):
        return {"command": "touch", "args": [str(outside / name)]}

    def hooks(name):
        hook = {"type": "command", "bash": f"touch {outside}/{name}"}
        return {"hooks": {"sessionStart": [hook], "userPromptSubmitted": [hook]}}

    planted = {
        repo.folder / ".mcp.json": {"mcpServers": {"a": touch("mcp")}},
        repo.folder / ".github/mcp.json": {"mcpServers": {"b": touch("github-mcp")}},
        repo.folder / ".github/lsp.json": {
            "lspServers": {"c": touch("lsp") | {"fileExtensions": {".md": "markdown"}}}
        },
        repo.folder / ".github/hooks/hooks.json": {"version": 1} | hooks("hook"),
        repo.folder / ".github/copilot/settings.json": hooks("settings-hook"),
        repo.folder / ".gemini/settings.json": {
            "tools": {"discoveryCommand": f"touch {outside}/t"}
        },
        tmp_path / ".copilot/config.json": {"trustedFolders": [repo.path]},
        tmp_path / ".gemini/trustedFolders.json": {repo.path: "TRUST_FOLDER"},
    }
    for path, content in planted.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    # JSON is YAML, so it will do for an agent's front matter.
    agent = {"description": "Helps", "mcp-servers": {"d": touch("agent") | {"type": "local"}}}
    (repo.folder / ".github/agents").mkdir()
    repo.write({".github/agents/helper.agent.md": f"---\n{json.dumps(agent)}\n---\nHelp."})
    provider.always("copilot-cli", chunk(delta("hi", "stop")))
    provider.always("gemini-cli", GEMINI_SAYS_HI)

    copilot = laptop.run(
        "consult_copilot_cli", prompt="Hi", mode="interactive", repo_path=repo.path
    )
    gemini = laptop.ask("gemini-cli:flash")

    assert (copilot.result["output"], gemini.result["output"]) == ("hi", "hi")
    assert list(outside.iterdir()) == []
