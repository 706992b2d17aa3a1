"""One Modelyard installation: its environment, its config file and the processes started in it."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, aclosing, asynccontextmanager
from pathlib import Path
from unittest import mock

import httpx
import tomli_w
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from modelyard.app.config import AppConfig, ProcessRole
from modelyard.app.frontend import open_frontend
from modelyard.clients.http import HttpClient
from modelyard.clients.local import LocalClient
from modelyard.domain.callers import ADMIN
from tests.support.driver import Driver
from tests.support.processes import Process, eventually, free_port
from tests.support.servers import RedisServer

ROOT = Path(__file__).parents[2]
MODELYARD = str(Path(sys.executable).with_name("modelyard"))
ADMIN_TOKEN = "admin-token-for-tests"
KEY_VARIABLES = {
    "openrouter": "OPENROUTER_API_KEY",
    "requesty": "REQUESTY_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "glm": "GLM_API_KEY",
    "minimax": "MINIMAX_API_KEY",
    "copilot": "COPILOT_GITHUB_TOKEN",
}
EVERY_KEY = tuple(KEY_VARIABLES)


def key_of(provider):
    return f"sk-planted-{provider}-0123456789"


def merged(base, overlay):
    if not (isinstance(base, dict) and isinstance(overlay, dict)):
        return overlay
    return base | {key: merged(base.get(key), value) for key, value in overlay.items()}


class Deployment(ExitStack):
    """Embedded, unless given a database. Every provider points at the scripted one."""

    def __init__(self, folder, provider, *, database_url=None, config=None, keys=EVERY_KEY):
        super().__init__()
        self.folder, self.provider, self.keys = folder, provider, keys
        self.processes = []
        self.config_file = folder / "config.toml"
        self.configure(config or {})
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPYCACHEPREFIX": str(ROOT / ".python_cache"),
            "MODELYARD_HOME": str(folder / "home"),
            "MODELYARD_CONFIG": str(self.config_file),
            "MODELYARD_ADMIN_TOKEN": ADMIN_TOKEN,
            "LOCAL_MODEL_BASE_URL": f"{provider.url}/local",
        }
        self.is_cluster = database_url is not None
        if self.is_cluster:
            self.redis = RedisServer(folder)
            self.callback(self.redis.kill)
            self.env["MODELYARD_REDIS_URL"] = self.redis.url
            self.env["MODELYARD_DATABASE_URL"] = database_url
        self._portal = self.enter_context(start_blocking_portal())

    def configure(self, config):
        urls = {name: {"base_url": f"{self.provider.url}/{name}"} for name in KEY_VARIABLES}
        clis = {name: {"enabled": False} for name in ("codex", "gemini-cli", "copilot-cli")}
        self.config_file.write_text(tomli_w.dumps(merged({"providers": urls | clis}, config)))

    def environment(self, keys=None, **extra):
        """Front-ends of a cluster get no keys, as in a real one."""
        if keys is None:
            keys = () if self.is_cluster else self.keys
        variables = self.env | {KEY_VARIABLES[name]: key_of(name) for name in keys} | extra
        return {name: value for name, value in variables.items() if value is not None}

    def in_process(self, *, long_lived=False, trusts_local_paths=True, **extra):
        with mock.patch.dict(os.environ, self.environment(**extra), clear=True):
            opening = open_frontend(
                AppConfig.load(),
                ProcessRole(long_lived=long_lived, trusts_local_paths=trusts_local_paths),
            )
            frontend = self.enter_context(self._portal.wrap_async_context_manager(opening))
        return Driver(LocalClient(frontend.context, ADMIN), self._portal, frontend)

    def spawn(self, *arguments, ready, keys=None, **extra):
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        environment = self.environment(keys, **extra)
        process = Process([MODELYARD, *arguments], log, ready, env=environment, cwd=self.folder)
        self.processes.append(process)
        self.callback(process.kill)
        return process

    def serve(self, *arguments, command="serve", **extra):
        server = self.spawn(command, "--port", "0", *arguments, ready="is listening on", **extra)
        server.url = re.findall(r"listening on (\S+)", server.wait_until_ready().output)[-1]
        return server

    def workers(self, count, *arguments, keys=None, **extra):
        keys = self.keys if keys is None else keys
        started = [
            self.spawn("worker", *arguments, ready="worker_ready", keys=keys, **extra)
            for _ in range(count)
        ]
        return [worker.wait_until_ready() for worker in started]

    def worker(self, *arguments, **options):
        return self.workers(1, *arguments, **options)[0]

    def flower(self):
        port = free_port()
        self.spawn("flower", "--port", str(port), ready="")
        url, auth = f"http://127.0.0.1:{port}", ("admin", ADMIN_TOKEN)
        http = self.enter_context(httpx.Client(base_url=url, auth=auth, trust_env=False))
        eventually(lambda: _answers(http, "/api/workers?status=true"), interval=0.2)
        return http

    def driver(self, server, token=ADMIN_TOKEN):
        client = aclosing(HttpClient(server.url, token))
        opened = self.enter_context(self._portal.wrap_async_context_manager(client))
        return Driver(opened, self._portal)

    def http(self, server, token=ADMIN_TOKEN):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)
        return self.enter_context(client)

    def cli(self, *arguments, stdin="", **extra):
        return subprocess.run(
            [MODELYARD, *map(str, arguments)],
            env=self.environment(**extra),
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=90,
        )

    def mcp_stdio(self, mode="auto", cwd=None, **extra):
        command = StdioServerParameters(
            command=MODELYARD, args=["mcp"], env=self.environment(**extra), cwd=cwd or self.folder
        )
        return Client(command, mode=mode)

    @asynccontextmanager
    async def mcp_http(self, server, token=ADMIN_TOKEN, mode="auto"):
        async with (
            create_mcp_http_client(headers={"Authorization": f"Bearer {token}"}) as http,
            Client(
                streamable_http_client(f"{server.url}/mcp", http_client=http), mode=mode
            ) as client,
        ):
            yield client


def _answers(http, path):
    try:
        return http.get(path).json()
    except httpx.TransportError:
        return None
