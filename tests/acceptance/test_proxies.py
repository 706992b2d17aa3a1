"""The proxies and certificates of the user's shell, in Modelyard and in what it starts."""

import json
import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest
import trustme

from modelyard.base.proxies import Proxies
from modelyard.workspace.git import GitFailed, git, git_text
from tests.support.codex import runs, says
from tests.support.deployment import ADMIN_TOKEN
from tests.support.network_proxy import PASSWORD, NetworkProxy
from tests.support.provider import completion

# Only the proxy knows these names.
PROVIDER, TEAM = "provider.test", "team.test"


@pytest.fixture
def proxy(provider):
    with NetworkProxy(provider.url) as started:
        yield started


@pytest.fixture
def behind_proxy(deploy, provider):
    def make(url=provider.url):
        acme = {"base_url": f"{url.replace('127.0.0.1', PROVIDER)}/acme"}
        return deploy(config={"providers": {"acme": acme}, "retries": {"limit": 0}}, keys=[])

    return make


@pytest.fixture
def tls_provider(tmp_path):
    """The URL of a provider whose certificate comes from the authority in ca.pem."""

    class Hello(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            body = json.dumps(completion("hello")).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert(PROVIDER).configure_cert(context)
    with HTTPServer(("127.0.0.1", 0), Hello) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("ALL_PROXY", "socks5"), ("all_proxy", "socks5h"), ("http_proxy", "socks")],
)
def test_a_provider_is_called_through_a_socks_proxy(behind_proxy, provider, variable, scheme):
    with NetworkProxy(provider.url, scheme) as proxy:
        client = behind_proxy().in_process(**{variable: proxy.url})
        assert client.ask("acme:large").status == "succeeded"
    assert proxy.hosts == [PROVIDER]


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_providers_certificate_is_checked_through_a_proxy(
    behind_proxy, tls_provider, tmp_path, scheme
):
    deployment, ask = behind_proxy(tls_provider), ("ask", "-m", "acme:large", "Hi")
    with NetworkProxy(tls_provider, scheme) as proxy:
        through = {"ALL_PROXY": proxy.url}
        trusting = deployment.cli(*ask, **through, SSL_CERT_FILE=str(tmp_path / "ca.pem"))
        doubting = deployment.cli(*ask, **through)
    assert trusting.stdout.strip() == "hello"
    assert "CERTIFICATE_VERIFY_FAILED" in doubting.stderr


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxy_that_refuses_is_named_without_its_password(behind_proxy, provider, scheme):
    deployment = behind_proxy(provider.url.replace("http", "https"))
    with NetworkProxy(provider.url, scheme) as proxy:
        client = deployment.in_process(ALL_PROXY=proxy.url.replace(PASSWORD, "wrong-pw"))
        run = client.ask("acme:large")
    assert "through the proxy in ALL_PROXY" in run.steps[0].attempts[0].error
    assert "wrong-pw" not in run.model_dump_json()


@pytest.mark.parametrize("proxy_url", ["socks4://ada:pw@127.0.0.1:1", "http://ada:pw@127.0.0.1:x"])
def test_a_proxy_that_cannot_be_used_is_refused_by_name(behind_proxy, proxy_url):
    deployment = behind_proxy()
    team = {"MODELYARD_URL": f"http://{TEAM}", "MODELYARD_TOKEN": "token"}
    for mode in ({}, team):
        refused = deployment.cli("ask", "-m", "acme:large", "Hi", all_proxy=proxy_url, **mode)
        assert "all_proxy should look like" in refused.stderr
        assert "ada:pw" not in refused.stdout + refused.stderr


def test_a_team_server_is_called_through_a_socks_proxy_unless_it_is_local(deploy):
    server = deploy(config={"server": {"allowed_hosts": [TEAM]}})
    url = server.serve().url
    with NetworkProxy(url, "socks5") as proxy:
        shell = {"ALL_PROXY": proxy.url, "NO_PROXY": "fd00::/8,10.0.0.0/8"}
        for address in (url, url.replace("127.0.0.1", TEAM)):
            team = {"MODELYARD_URL": address, "MODELYARD_TOKEN": ADMIN_TOKEN}
            assert "deepseek" in server.cli("models", **shell, **team).stdout
    assert proxy.hosts == [TEAM]


def test_codex_uses_the_shells_proxy_and_its_commands_cannot_read_it(with_codex, provider, proxy):
    laptop = with_codex().in_process(http_proxy=proxy.url)
    provider.always("codex", runs("env", then=says(f"It is {proxy.url}")))
    output = laptop.ask("codex").result["output"]
    assert proxy.hosts
    assert PASSWORD not in json.dumps([output, provider.calls[-1].body])


def test_git_uses_the_shells_proxy_and_settings(repo, provider, proxy):
    shell = {
        "http_proxy": proxy.url,
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "remote.team.url",
        "GIT_CONFIG_VALUE_0": f"{provider.url}/app.git",
        # As in a hook. It is no setting, and would send every command to another repository.
        "GIT_DIR": "/no/such/repository",
    }
    with mock.patch.dict(os.environ, shell, no_proxy=""):
        assert git_text(repo.folder, "rev-parse", "--show-toplevel") == repo.path
        with pytest.raises(GitFailed, match="not found"):
            git(repo.folder, "ls-remote", "team")
    assert proxy.hosts


def test_git_does_not_print_a_proxys_password(repo, provider):
    with (
        mock.patch.dict(os.environ, http_proxy="http://ada:pw@127.0.0.1:x", no_proxy=""),
        pytest.raises(GitFailed, match="proxy") as failed,
    ):
        git(repo.folder, "ls-remote", f"{provider.url}/app.git")
    assert "ada:pw" not in str(failed.value)


@pytest.mark.parametrize(
    ("no_proxy", "exempt", "other"),
    [
        ("corp.test", "llm.corp.test", "notcorp.test"),
        ("a.test, *.corp.test", "llm.corp.test", "notcorp.test"),
        ("gpu.test:8000", "gpu.test:8000", "gpu.test:9000"),
        ("10.0.0.0/8,fd00::/8", "10.1.2.3:8000", "11.1.2.3"),
        ("10.0.0.0/8,fd00::/8", "[fd00::5]:8000", "[fe00::5]"),
        ("", "localhost:11434", "gpu.test"),
    ],
)
def test_no_proxy_is_read_in_the_forms_that_people_write(no_proxy, exempt, other):
    with mock.patch.dict(os.environ, ALL_PROXY="127.0.0.1:1", NO_PROXY=no_proxy, clear=True):
        assert Proxies().for_url(f"https://{exempt}/v1") is None
        assert Proxies().for_url(f"https://{other}/v1").url == "http://127.0.0.1:1"
