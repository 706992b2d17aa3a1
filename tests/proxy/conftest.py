from contextlib import ExitStack

import openai
import pytest

from tests.support.deployment import ADMIN_TOKEN


@pytest.fixture
def connect():
    """The official client, told nothing but the base URL and a token."""
    with ExitStack() as stack:

        def make(server, token=ADMIN_TOKEN):
            client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=token, max_retries=0)
            return stack.enter_context(client)

        yield make


@pytest.fixture(params=["in the front-end", "through a worker"])
def deployment(request, provider):
    mode = "embedded" if request.param == "in the front-end" else "cluster"
    return request.getfixturevalue(f"shared_{mode}")


@pytest.fixture
def client(deployment, connect):
    return connect(deployment.server)
