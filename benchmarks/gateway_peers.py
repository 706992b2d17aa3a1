"""LiteLLM and Portkey, installed under .tools, on loopback, with telemetry and downloads off."""

import json
import os
import subprocess

from tests.support.deployment import ROOT
from tests.support.processes import Process

LITELLM = ROOT / ".tools" / "litellm"
PORTKEY = ROOT / ".tools" / "portkey"
KEY = "sk-for-the-benchmark"

# Portkey takes no address, and would listen on all of them.
ON_LOOPBACK = """
const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", rest.find((each) => typeof each === "function"));
};
"""


def install():
    if not (LITELLM / "bin/litellm").exists():
        # LiteLLM's dependencies have no builds for a newer Python.
        subprocess.run(
            ["uv", "venv", "--quiet", "--clear", "--python", "3.14", LITELLM], check=True
        )
        requirement = "litellm[proxy]==1.108.*"
        subprocess.run(["uv", "pip", "install", "-q", "--python", LITELLM, requirement], check=True)
    if not (PORTKEY / "node_modules/@portkey-ai").exists():
        package = "@portkey-ai/gateway@1.15"
        subprocess.run(["npm", "install", "--silent", "--prefix", PORTKEY, package], check=True)


def litellm(folder, upstream, port):
    """The process, and the headers that a request to it needs."""
    model = {"model": "openai/scripted", "api_base": upstream, "api_key": KEY}
    config = {
        "model_list": [{"model_name": "deepseek", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    command = [LITELLM / "bin/litellm", "--config", folder / "litellm.yaml"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    offline = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    quiet = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
    return _start(command, folder, offline | quiet), {"Authorization": f"Bearer {KEY}"}


def portkey(folder, upstream, port):
    (folder / "loopback.cjs").write_text(ON_LOOPBACK)
    server = PORTKEY / "node_modules/@portkey-ai/gateway/build/start-server.js"
    command = ["node", "-r", folder / "loopback.cjs", server, f"--port={port}", "--headless"]
    headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": upstream}
    process = _start(command, folder, {"NODE_ENV": "production"})
    return process, headers | {"Authorization": f"Bearer {KEY}"}


def _start(command, folder, env):
    own = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    return Process(command, folder / "peer.log", "", env=own | env, cwd=folder)
