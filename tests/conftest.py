import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.deployment import Deployment
from tests.support.provider import ScriptedProvider
from tests.support.servers import PostgresServer

# A shell starts background jobs deaf to Ctrl-C, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests that share a deployment must not trip each other's breakers.
SHARED_CONFIG = {"breaker": {"failures": 1_000_000}}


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
def solo(deploy):
    """An embedded service in this process, with every key and the default config."""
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
def either(request, provider):
    """A running deployment of each mode."""
    return request.getfixturevalue(f"shared_{request.param}")


@pytest.fixture
def yard(either):
    return either.driver(either.server)
