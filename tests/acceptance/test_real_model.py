"""A real model answers: SmolLM2 on llama-server. docs/development.md says how to get both."""

import shutil

import pytest

from tests.support.deployment import ROOT
from tests.support.processes import Process, free_port

pytestmark = [pytest.mark.real_model, pytest.mark.anyio, pytest.mark.timeout(600)]

MODEL_FILE = ROOT / ".tools" / "smollm2.gguf"
MODEL = "smollm2"


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    program = shutil.which("llama-server")
    assert program, "llama-server is not on PATH; install llama.cpp"
    assert MODEL_FILE.exists(), "the model is missing; run `uv run scripts/get_test_model.py`"
    port = free_port()
    command = [program, "--model", MODEL_FILE, "--alias", MODEL, "--host", "127.0.0.1"]
    # Greedy decoding makes the answers repeatable.
    command += ["--port", str(port), "--ctx-size", "4096", "--threads", "1", "--temp", "0"]
    log = tmp_path_factory.mktemp("llama") / "log"
    server = Process(command, log, ready="server is listening")
    try:
        server.wait_until_ready()
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()


@pytest.fixture
def client(deploy, llama_url):
    # A plan's steps may otherwise run to 4,096 tokens, which takes minutes on one core.
    config = {"models": {"brief": {"chain": ["local:"], "plan_max_tokens": 64}}}
    return deploy(config=config).mcp_stdio(LOCAL_MODEL_BASE_URL=llama_url)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    print(result.content[0].text)
    return result.structured_content


async def test_consult_local_gets_an_answer_from_the_model(client, provider):
    async with client:
        listed = await call(client, "list_local_models")
        run = await call(
            client, "consult_local", prompt="What is the capital of France?", max_tokens=48
        )
    assert [model["id"] for server in listed["servers"] for model in server["models"]] == [MODEL]
    assert (run["result"]["model"], run["cost_usd"]) == (f"local:{MODEL}", 0)
    assert "Paris" in run["result"]["output"]
    (attempt,) = run["steps"][0]["attempts"]
    assert attempt["output_tokens"] > 0
    assert not attempt["estimated"]
    assert provider.calls == []


async def test_a_plan_passes_one_answer_on_to_the_next_task(client, provider):
    capital = {"id": "capital", "description": "What is the capital of Italy?"}
    city = {
        "id": "city",
        "description": "Which city is named above?",
        "dependencies": ["capital"],
    }
    plan = {"tasks": [task | {"model": "brief"} for task in (capital, city)]}
    async with client:
        run = await call(client, "execute_routing_plan", plan=plan, local_only=True)
    assert run["result"]["counts"] == {"succeeded": 2}
    # The second task's own text names neither the city nor its country.
    assert "Rome" in run["result"]["results"]["city"]["output"]
    assert provider.calls == []
