import pytest

from tests.support.codex import Repo, codex_config
from tests.support.deployment import merged


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "a repo")


@pytest.fixture
def with_codex(deploy, provider, tmp_path):
    def make(config=None, **options):
        return deploy(config=merged(codex_config(tmp_path, provider), config or {}), **options)

    return make


@pytest.fixture
def laptop(with_codex):
    """An embedded service beside the real Codex CLI."""
    return with_codex().in_process()
