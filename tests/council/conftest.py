import pytest

from tests.conftest import SHARED_CONFIG
from tests.council.repository import APP, Repository
from tests.council.script import Script
from tests.support.deployment import Deployment

QUICK_RETRIES = SHARED_CONFIG | {"retries": {"connection_wait_s": 0.01}}


@pytest.fixture
def script(provider):
    return Script(provider)


@pytest.fixture(scope="package")
def chamber(tmp_path_factory, scripted_provider):
    """One in-process service for the tests that need no config of their own."""
    scripted_provider.reset()
    folder = tmp_path_factory.mktemp("council")
    with Deployment(folder, scripted_provider, config=QUICK_RETRIES, keys=["openrouter"]) as made:
        yield made.in_process()


@pytest.fixture
def configured(deploy):
    """An in-process service with this `[council]` table."""

    def make(**council):
        config = QUICK_RETRIES | {"council": council}
        return deploy(config=config, keys=["openrouter"]).in_process()

    return make


@pytest.fixture
def repo(tmp_path):
    made = Repository(tmp_path / "repo")
    made.commit({"app.py": APP})
    return made


@pytest.fixture
def verify(chamber, repo, script):
    """Verify the repository's head, and return the result."""

    def run(on=chamber, **fields):
        return on.run("verify", **repo.request(**fields)).result

    return run
