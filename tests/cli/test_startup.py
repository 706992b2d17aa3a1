"""A command loads only the libraries that it uses."""

import subprocess
import sys

STORAGE = {"sqlalchemy", "celery", "redis", "aiohttp"}


def loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_loads_no_model_database_or_queue_library():
    loaded = loaded_by("-m", "modelyard_cli", "--help")
    assert "typer" in loaded
    assert not loaded & {"pydantic", *STORAGE}


def test_an_mcp_server_can_list_its_tools_before_it_loads_storage():
    loaded = loaded_by("-c", "import modelyard_mcp.stdio")
    assert "mcp" in loaded
    assert not loaded & STORAGE
