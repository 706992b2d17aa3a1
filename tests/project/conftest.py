import os
import subprocess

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
