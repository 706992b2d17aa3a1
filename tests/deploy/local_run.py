"""Run what a deployment's files describe as plain processes, where no container engine runs.

Each gets its own arguments, variables and probes. Only paths, ports and other hosts' addresses are
changed, to ones that the test owns.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tests.support import codex
from tests.support.deployment import ADMIN_TOKEN, MODELYARD, ROOT, key_of, merged
from tests.support.driver import task
from tests.support.processes import Process, eventually, free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_HOME = dict(re.findall(r"^ENV (\w*HOME)=(\S+)", DOCKERFILE, re.MULTILINE))
_OWN_PATH = re.compile(r"(?<![\w/])/(?:tmp|etc|home)\b")
_OWN_PORT = re.compile(r"(^|127\.0\.0\.1:)(8787|5555)\b")


@dataclass
class Container:
    """A probe is a command or a URL. `writable` lists the folders that are not read-only."""

    name: str
    arguments: list[str]
    env: dict[str, str]
    files: dict[str, str]
    writable: list[str]
    probes: list[list[str] | str] = field(default_factory=list)


class Running(Process):
    def __init__(self, container, deployment, addresses):
        self.container, self._addresses = container, addresses
        self._root, self._port = deployment.folder / container.name, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        for folder in ("/tmp", IMAGE_HOME["HOME"]):
            Path(self._here(folder)).mkdir(parents=True)
        for name, text in container.files.items():
            (file := Path(self._here(name))).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        self._given = self._paths()
        variables = IMAGE_HOME | {"TMPDIR": "/tmp"} | container.env
        # Compose leaves out a variable that has no value.
        given = {name: value for name, value in variables.items() if value is not None}
        self.env = {name: self._here(value) for name, value in given.items()}
        _check_stays_on_loopback(self.env)
        self.env["PATH"] = f"{Path(MODELYARD).parent}:{deployment.env['PATH']}"
        self.env["PYTHONPYCACHEPREFIX"] = deployment.env["PYTHONPYCACHEPREFIX"]
        command = [MODELYARD, *map(self._here, container.arguments)]
        log = deployment.folder / f"{container.name}.log"
        super().__init__(command, log, "", env=self.env, cwd=self.env["HOME"])
        deployment.callback(self.kill)

    def is_healthy(self):
        assert self.alive, self.output
        return all(map(self._passes, self.container.probes))

    def would_look_healthy_later(self):
        for file in Path(self._here("/tmp")).iterdir():
            os.utime(file, (0, 0))
        return any(map(self._passes, self.container.probes))

    def strays(self):
        """What it made where a read-only container could not have."""
        allowed = tuple(f"{folder}/" for folder in self.container.writable)
        return {name for name in self._paths() - self._given if not name.startswith(allowed)}

    def _paths(self):
        return {f"/{path.relative_to(self._root)}" for path in self._root.rglob("*")}

    def _passes(self, probe):
        if isinstance(probe, list):
            command = map(self._here, probe)
            return subprocess.run([*command], env=self.env, capture_output=True).returncode == 0
        with suppress(httpx.TransportError):
            return httpx.get(self._here(probe), trust_env=False).is_success
        return False

    def _here(self, text):
        text = _OWN_PATH.sub(lambda path: f"{self._root}{path[0]}", text)
        text = _OWN_PORT.sub(rf"\g<1>{self._port}", text.replace("0.0.0.0", "127.0.0.1"))
        for theirs, ours in self._addresses.items():
            text = text.replace(theirs, ours)
        return text


def _check_stays_on_loopback(env):
    hosts = {urlsplit(value).hostname for name, value in env.items() if name.endswith("_URL")}
    assert hosts == {"127.0.0.1"}, "the files name an address that the test has no stand-in for"


def stage(deploy, provider, folder):
    """A cluster's Redis, PostgreSQL and config file, with a model for each kind of worker."""
    provider.serve_local("llama3", ollama=True)
    provider.always("codex", codex.says("Codex did it"))
    # A worker that is given no local server must not go looking for one on this machine.
    nowhere = {"providers": {"local": {"base_url": f"{provider.url}/no-local-server"}}}
    return deploy(cluster=True, config=merged(codex.codex_config(folder, provider), nowhere))


def start(deployment, addresses, migration, containers):
    migrating = Running(migration, deployment, addresses)
    assert migrating.wait() == 0, migrating.output
    assert "postgresql" in migrating.output
    running = {each.name: Running(each, deployment, addresses) for each in containers}
    for each in running.values():
        assert each.container.probes
        eventually(each.is_healthy, timeout=60, interval=0.3)
    return running


async def run_a_plan_and_stop(deployment, running):
    """Through MCP, over a hosted, a local and a Codex worker; seen by the API and by Flower."""
    driver = deployment.driver(running["api"])
    tasks = [task("hosted"), task("gpu", model="local"), task("cli", "hosted", model="codex")]
    async with deployment.mcp_http(running["mcp"]) as mcp:
        executed = await mcp.call_tool("execute_routing_plan", {"plan": {"tasks": tasks}})

    run = driver.view(executed.structured_content["run_id"])
    assert run.status == "succeeded"
    assert [step.model.partition(":")[0] for step in run.steps] == ["openrouter", "local", "codex"]
    hosted = next(call for call in deployment.provider.calls if call.provider == "openrouter")
    assert hosted.headers["Authorization"] == f"Bearer {key_of('openrouter')}"
    flower = deployment.http(running["flower"], token=None)
    eventually(lambda: run.id in flower.get("/api/tasks", auth=("admin", ADMIN_TOKEN)).text)

    for each in running.values():
        each.signal(signal.SIGTERM)
    assert {name: each.wait() for name, each in running.items()} == dict.fromkeys(running, 0)
    assert {name for each in running.values() for name in each.strays()} == set()
    assert not any(each.would_look_healthy_later() for each in running.values())
