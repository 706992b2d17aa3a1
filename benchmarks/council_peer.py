"""llm-council-core as a peer: in a venv of its own, and pointed at the scripted provider."""

import json
import os
import subprocess

from mcp import StdioServerParameters

from tests.support.deployment import ROOT

REQUIREMENT = "llm-council-core[mcp]==0.53.0"
VENV = ROOT / ".tools" / "council-peer"


def install():
    if not (VENV / "bin/llm-council").exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", VENV], check=True)
        subprocess.run(
            ["uv", "pip", "install", "--quiet", "--python", VENV, REQUIREMENT], check=True
        )


def server(folder, provider, panel, cwd):
    endpoint = {"enabled": True, "base_url": f"{provider.url}/openrouter/chat/completions"}
    settings = {
        "gateways": {"default": "openrouter", "providers": {"openrouter": endpoint}},
        "tiers": {"pools": {tier: {"models": panel["members"]} for tier in ("balanced", "high")}},
    }
    config = folder / "peer.yaml"
    config.write_text(json.dumps({"council": settings}))
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OPENROUTER_API_KEY": "sk-scripted",
        "LLM_COUNCIL_CONFIG": str(config),
        "LLM_COUNCIL_MODELS": ",".join(panel["members"]),
        "LLM_COUNCIL_CHAIRMAN": panel["chairman"],
        "LLM_COUNCIL_TRANSCRIPT_PATH": str(folder / "transcripts"),
        "LLM_COUNCIL_TELEMETRY": "off",
        "LLM_COUNCIL_OFFLINE": "true",
        # Its default takes every file for binary on git 2.39.
        "LLM_COUNCIL_FILE_SELECTION": "allowlist",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    }
    return StdioServerParameters(command=str(VENV / "bin/llm-council"), env=env, cwd=cwd)
