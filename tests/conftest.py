import gc
import os
import signal
import sys
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.codex import Repo, codex_config
from tests.support.council import APP, CouncilScript, Repository
from tests.support.deployment import Deployment, merged
from tests.support.provider import ScriptedProvider
from tests.support.servers import PostgresServer

# Tests that share a deployment must not trip each other's breakers.
SHARED_CONFIG = {"breaker": {"failures": 1_000_000}}

QUICK_RETRIES = SHARED_CONFIG | {"retries": {"connection_wait_s": 0.01}}

# A shell starts background jobs deaf to Ctrl-C, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    # What has been imported stays alive, and every full collection would walk it again.
    gc.freeze()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def scripted_provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
def provider(scripted_provider):
    scripted_provider.reset()
    return scripted_provider


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def deploy(tmp_path_factory, provider, request):
    """Make a deployment for this test alone."""
    with ExitStack() as stack:

        def make(*, cluster=False, **options):
            if cluster:
                options["database_url"] = request.getfixturevalue("postgres").new_database()
            folder = tmp_path_factory.mktemp("deployment")
            return stack.enter_context(Deployment(folder, provider, **options))

        yield make


@pytest.fixture
def embedded_client(deploy):
    """An embedded front-end in this process, with every key and the default config."""
    return deploy().in_process()


@pytest.fixture(scope="session")
def shared_embedded(tmp_path_factory, scripted_provider):
    folder = tmp_path_factory.mktemp("embedded")
    with Deployment(folder, scripted_provider, config=SHARED_CONFIG) as deployment:
        deployment.server = deployment.serve()
        yield deployment


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory, scripted_provider, postgres):
    folder, url = tmp_path_factory.mktemp("cluster"), postgres.new_database()
    with Deployment(
        folder, scripted_provider, database_url=url, config=SHARED_CONFIG
    ) as deployment:
        deployment.workers(2)
        deployment.server = deployment.serve()
        yield deployment


@pytest.fixture(params=["embedded", "cluster"])
def deployment(request, provider):
    """A running deployment of each mode."""
    return request.getfixturevalue(f"shared_{request.param}")


@pytest.fixture
def client(deployment):
    return deployment.driver(deployment.server)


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
    """An embedded front-end beside the real Codex CLI."""
    return with_codex().in_process()


@pytest.fixture
def council_script(provider):
    return CouncilScript(provider)


@pytest.fixture(scope="module")
def council_client(tmp_path_factory, scripted_provider):
    """One in-process front-end for the tests that need no config of their own."""
    scripted_provider.reset()
    folder = tmp_path_factory.mktemp("council")
    with Deployment(folder, scripted_provider, config=QUICK_RETRIES, keys=["openrouter"]) as made:
        yield made.in_process()


@pytest.fixture
def council_with(deploy):
    """An in-process front-end with this `[council]` table."""

    def make(**council):
        config = QUICK_RETRIES | {"council": council}
        return deploy(config=config, keys=["openrouter"]).in_process()

    return make


@pytest.fixture
def review_repo(tmp_path):
    made = Repository(tmp_path / "repo")
    made.commit({"app.py": APP})
    return made


@pytest.fixture
def verify(council_client, review_repo, council_script):
    """Verify the repository's head, and return the result."""

    def run(on=council_client, **fields):
        return on.run("verify", **review_repo.request(**fields)).result

    return run


@pytest.fixture(scope="session")
def offline_uv():
    """The variables with which uv installs from the cache that `uv sync` has filled."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "HOME") or name.startswith(("UV_", "XDG_"))
    }
    return inherited | {"UV_OFFLINE": "1", "UV_COMPILE_BYTECODE": "0", "UV_PYTHON": sys.executable}
