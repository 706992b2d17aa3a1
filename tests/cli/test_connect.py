"""What `modelyard connect` prints. Desktop apps cannot run here, so the SDK's client stands in."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from modelyard.base.errors import InvalidRequest
from modelyard_cli.main import app
from tests.support.deployment import ADMIN_TOKEN, key_of
from tests.support.provider import Hold

AGENTS = ["claude-code", "claude-desktop", "codex", "cursor"]
TEAM = "https://modelyard.example.com"


@pytest.fixture
def laptop(deploy):
    return deploy(keys=["glm"])


@pytest.fixture
def connect(laptop):
    def connect(*arguments, **variables):
        with mock.patch.dict(os.environ, laptop.environment(**variables), clear=True):
            return CliRunner().invoke(app, ["connect", *arguments], catch_exceptions=False)

    return connect


def entry_in(printed):
    return json.loads(printed.stdout)["mcpServers"]["modelyard"]


def started_as_a_desktop_app_would(entry, filled_in):
    """With none of the shell's variables, and the stand-ins for secrets replaced."""
    env = {name: filled_in.get(value, value) for name, value in entry["env"].items()}
    return Client(StdioServerParameters(**entry | {"env": env}, cwd="/"))


@pytest.mark.parametrize("options", [[], ["--url", TEAM], ["--url", TEAM, "--bridge"]])
@pytest.mark.parametrize("agent", AGENTS)
def test_no_secret_is_printed(connect, agent, options):
    printed = connect(
        agent,
        *options,
        MODELYARD_TOKEN="planted",
        MODELYARD_DATABASE_URL="postgresql://127.0.0.1:1/none?password=planted",
        HTTPS_PROXY="user:planted@127.0.0.1:1",
        all_proxy="socks5://user:planted@127.0.0.1:1",
        PGPASSWORD="planted",
        GIT_CONFIG_VALUE_0="Authorization: Basic planted",
    )
    assert "modelyard" in printed.stdout
    assert "planted" not in printed.output
    assert ADMIN_TOKEN not in printed.output


@pytest.mark.parametrize("options", [[], ["--url", TEAM, "--bridge"]])
@pytest.mark.parametrize("agent", ["claude-desktop", "codex", "cursor"])
def test_the_server_gets_the_shells_proxies_and_certificates(connect, agent, options):
    names = ["https_proxy", "no_proxy", "ALL_PROXY", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"]
    names += ["REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_CONFIG_GLOBAL", "SSH_AUTH_SOCK"]
    printed = connect(agent, *options, **dict.fromkeys(names, "/set/in/the/shell")).stdout
    assert [name for name in names if f'"{name}"' not in printed] == []


def test_a_relative_certificate_path_still_names_the_same_file(connect):
    entry = entry_in(connect("cursor", SSL_CERT_FILE="ca.pem"))
    assert entry["env"]["SSL_CERT_FILE"] == str(Path.cwd() / "ca.pem")


@pytest.mark.anyio
async def test_cursors_entry_starts_a_server_with_the_shells_settings(connect):
    entry = entry_in(connect("cursor", "--tools", "lean"))
    async with started_as_a_desktop_app_would(entry, {"${env:GLM_API_KEY}": key_of("glm")}) as mcp:
        names = [tool.name for tool in (await mcp.list_tools()).tools]
        result = await mcp.call_tool("consult", {"prompt": "hello", "model": "glm"})
    assert "consult_glm" not in names
    assert "did <hello>" in result.structured_content["result"]["output"]
    assert entry["env"]["PATH"] == os.environ["PATH"]


@pytest.mark.anyio
async def test_claude_desktop_reaches_a_team_through_the_bridge_and_is_not_kept_waiting(
    connect, shared_embedded, provider
):
    provider.on("", Hold())
    entry = entry_in(connect("claude-desktop", MODELYARD_URL=shared_embedded.server.url))
    assert entry["args"] == ["mcp", "--wait", "50"]
    entry["args"][-1] = "0.2"
    pasted = {"PASTE MODELYARD_TOKEN HERE": ADMIN_TOKEN}
    async with started_as_a_desktop_app_would(entry, pasted) as mcp:
        started = (await mcp.call_tool("consult_glm", {"prompt": "x"})).structured_content
    stopped = shared_embedded.http(shared_embedded.server).post(
        f"/v1/runs/{started['run_id']}/cancel"
    )
    assert stopped.json()["status"] == "cancelled"


@pytest.mark.parametrize("url", [TEAM, f"{TEAM}/", f"{TEAM}/mcp"])
def test_cursor_calls_a_team_directly_with_a_wait_that_it_outlasts(connect, url):
    assert entry_in(connect("cursor", "--url", url)) == {
        "url": f"{TEAM}/mcp?wait=50",
        "headers": {"Authorization": "Bearer ${env:MODELYARD_TOKEN}"},
    }


def test_a_configured_wait_that_codex_would_not_outlast_is_shortened(connect, laptop):
    laptop.configure({"timeouts": {"tool_wait_s": 900}})
    assert 'args = ["mcp", "--wait", "240"]' in connect("codex").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bridge"], "needs a team's server"),
        (["--url", "modelyard.example.com"], "https://HOST"),
        (["--url", "https://[oops"], "https://HOST"),
        (["--url", "https://user:secret@modelyard.example.com"], "no password"),
    ],
)
def test_bad_options_are_refused_with_the_remedy(connect, options, message):
    with pytest.raises(InvalidRequest, match=message):
        connect("codex", *options)
