"""`files` are read where the user is."""

import os

import pytest

from modelyard.base.errors import InvalidRequest, TooLarge
from modelyard.base.secret_files import is_secret
from modelyard.workspace.attachments import attach
from tests.support.deployment import ADMIN_TOKEN


@pytest.mark.anyio
async def test_a_bridge_attaches_files_and_the_server_itself_reads_none(
    shared_embedded, provider, tmp_path
):
    (tmp_path / "a.py").write_bytes("\ufeffx = '```'\r\n".encode())
    server = shared_embedded.server
    team = {"MODELYARD_URL": server.url, "MODELYARD_TOKEN": ADMIN_TOKEN}
    async with shared_embedded.mcp_stdio(cwd=tmp_path, **team) as bridge:
        done = await bridge.call_tool("consult_glm", {"prompt": "Review", "files": ["a.py"]})
    assert not done.is_error
    assert provider.calls[0].text == "File a.py:\n````\nx = '```'\n\n````\n\nReview"

    async with shared_embedded.mcp_http(server) as remote:
        for tool in ("consult", "persistent_consult"):
            refused = await remote.call_tool(
                tool, {"prompt": "Review", "files": [str(tmp_path / "a.py")]}
            )
            assert refused.is_error
            assert "MODELYARD_URL" in refused.content[0].text
    assert len(provider.calls) == 1


def test_the_cli_attaches_files(deploy, provider):
    deployment = deploy()
    (deployment.folder / "é.txt").write_text("naïve")
    assert (
        deployment.cli("ask", "-m", "deepseek", "-f", "é.txt", "-f", "~/é.txt", "Hi").returncode
        == 0
    )
    assert provider.calls[0].text.count("naïve") == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".env", "file of secrets"),
        ("innocent.txt", "file of secrets"),
        ("missing.txt", "No such file"),
        (".", "not a file"),
        ("pipe", "not a file"),
        ("image.png", "not UTF-8"),
        ("big.txt", "over the limit"),
    ],
)
def test_what_cannot_be_attached_is_refused_by_name(tmp_path, name, cause):
    (tmp_path / ".env").write_text("KEY=1")
    (tmp_path / "innocent.txt").symlink_to(".env")
    (tmp_path / "image.png").write_bytes(b"PNG\0\0")
    (tmp_path / "big.txt").write_text("x" * 11 * 1024**2 * (name == "big.txt"))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises((InvalidRequest, TooLarge), match=cause):
        attach([str(tmp_path / name)])


def test_secret_files_are_known_by_name_and_their_templates_are_not():
    secrets = ".ENV app/.env.production prod.env .env.bak a/.ssh/config certs/tls.key"
    secrets += " k8s/secrets.yml gcp-service-account.json prod.tfvars"
    harmless = ".env.example src/credentials.py environment.yml keys.py docs/secrets.md id.txt"
    assert [name for name in secrets.split() if not is_secret(name)] == []
    assert [name for name in harmless.split() if is_secret(name)] == []
