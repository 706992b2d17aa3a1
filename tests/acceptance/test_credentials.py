"""No way of giving Modelyard a file sends the credentials in it."""

import json

import pytest

from tests.support.codex import runs, says
from tests.support.driver import task

SECRET = "planted-0a1b2c3d4e5f"
MCP_JSON = json.dumps(
    {"mcpServers": {"crm": {"command": "crm-server", "env": {"CRM_KEY": SECRET}}}}
)
ENV = f"REGION=north\nDB_PASSWORD={SECRET}\n"


def sent(provider):
    return json.dumps([call.body for call in provider.calls])


def test_attached_files_lose_their_credentials_and_the_user_is_told(deploy, provider):
    headers = {"Authorization": f"Bearer {SECRET}"}
    laptop = deploy(config={"providers": {"minimax": {"headers": headers}}})
    code = 'token = os.environ["CRM_KEY"]'
    files = {".mcp.json": MCP_JSON, "env-copy.txt": ENV, "app.py": code}
    for name, text in files.items():
        (laptop.folder / name).write_text(text)

    done = laptop.cli("ask", "-m", "glm", "Hi", *(f"--file={n}" for n in (*files, "config.toml")))

    assert SECRET not in sent(provider)
    assert all(kept in provider.calls[0].text for kept in ("crm-server", "REGION=north", code))
    assert "a credential in env-copy.txt, on line 2" in provider.calls[0].text
    assert "env-copy.txt" in done.stderr


@pytest.mark.parametrize("command", [["ask", "Hi", "--file"], ["plan"]])
def test_a_file_that_is_all_secrets_is_refused(deploy, provider, command):
    laptop = deploy()
    (laptop.folder / ".claude.json").write_text(MCP_JSON)
    assert "file of secrets" in laptop.cli(*command, ".claude.json").stderr
    assert provider.calls == []


def test_requirements_and_piped_text_lose_theirs(deploy, provider):
    laptop = deploy()
    (laptop.folder / "needs.md").write_text(f"Sync with the CRM, using token={SECRET} to log in.")
    planned = laptop.cli("plan", "needs.md")
    piped = laptop.cli("ask", "-m", "glm", "-", stdin=ENV)
    assert "Sync with the CRM" in sent(provider)
    assert "REGION=north" in sent(provider)
    assert SECRET not in sent(provider)
    assert "a credential in needs.md" in planned.stderr
    assert "a credential in standard input" in piped.stderr


def test_a_reviewed_commit_loses_its_own(council_client, review_repo, council_script, provider):
    review_repo.commit({"app.py": "x = 2\n", ".mcp.json": MCP_JSON})
    request = review_repo.request()
    assert SECRET not in str(request)
    request["snapshot"]["files"] += ({"path": "unfiltered.txt", "text": ENV},)
    run = council_client.run("verify", **request)
    assert "crm-server" in sent(provider)
    assert SECRET not in sent(provider)
    assert "a credential in .mcp.json, on line 1" in json.dumps(run.result)
    assert SECRET not in council_client.call("audit", verification_id=run.id).model_dump_json()


def test_a_diff_loses_its_own(laptop, provider, repo):
    repo.commit({"local.conf": ENV})
    repo.write({"local.conf": "REGION=north\n", ".mcp.json": MCP_JSON})
    provider.on("codex", says("{}"))
    laptop.run("codex_adversarial_review", repo_path=repo.path)
    assert all(kept in provider.calls[0].text for kept in ("-DB_PASSWORD=", "crm-server"))

    provider.always("codex", runs("cp local.conf copy.conf", then=says("Copied.")))
    laptop.run_plan(task("a", model="codex"), task("b", "a"), repo_path=repo.path)
    assert "+DB_PASSWORD=" in provider.calls[-1].text
    assert SECRET not in sent(provider)
