import os
import subprocess
import sys

import pytest

from tests.support.deployment import ROOT


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """What a fresh clone would hold if the working tree were committed now."""
    folder = tmp_path_factory.mktemp("checkout")
    unconfigured = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (
        ["init"],
        ["--work-tree", ROOT, "add", "--all"],
        [*author, "commit", "--message", "Snapshot"],
        ["reset", "--hard"],
    ):
        subprocess.run(
            ["git", *arguments], cwd=folder, env=unconfigured, check=True, capture_output=True
        )
    return folder


@pytest.fixture(scope="session")
def offline_uv():
    """The variables with which uv installs from the cache that `uv sync` has filled."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "HOME") or name.startswith(("UV_", "XDG_"))
    }
    return inherited | {"UV_OFFLINE": "1", "UV_COMPILE_BYTECODE": "0", "UV_PYTHON": sys.executable}
