"""Text for a local model stays on the team's machines, and the process that sends it checks."""

import json
import socket
from unittest import mock

import pytest

from modelyard.base.errors import InvalidRequest
from modelyard.catalog.load import build_catalog
from modelyard.providers.self_hosting import why_hosted
from tests.support.answer_check import FAIL, SPEC_GATE
from tests.support.driver import task
from tests.support.provider import answer, error

SIMPLE_CODE = {"task_type": "code", "complexity": 3}


@pytest.fixture
def with_local(deploy, provider):
    def start(**config):
        provider.serve_local("phi", "llama3")
        return deploy(config={"breaker": {"failures": 1000}} | config)

    return start


def providers_called(provider):
    return {call.provider for call in provider.calls}


def chat(http, model, **fields):
    body = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
    return http.post("/v1/chat/completions", json=body | fields)


def test_a_named_local_model_that_fails_is_not_replaced_by_a_hosted_one(with_local, provider):
    client = with_local().in_process()
    provider.always("local", error(500))
    runs = [
        client.run("consult_local", prompt="Hi"),
        client.ask("local"),
        client.ask("local:llama3", unattended=True),
        client.run("persistent_consult", prompt="Hi", execute_with="local"),
        client.run_plan(task("a", model="local:phi"), unattended=True),
    ]
    assert ({run.status for run in runs}, providers_called(provider)) == ({"failed"}, {"local"})


def test_nor_is_one_whose_server_is_down(embedded_client, provider):
    run = embedded_client.run("consult_local", prompt="Hi")
    assert ("no local server" in run.result["failureReason"], provider.calls) == (True, [])


def test_a_chat_with_a_local_model_leaves_only_if_it_says_so(with_local, provider):
    deployment = with_local()
    http = deployment.http(deployment.serve())
    provider.always("local", error(500))
    assert (chat(http, "local:phi").is_error, providers_called(provider)) == (True, {"local"})
    assert chat(http, "local:phi", local_only=False).is_success
    assert chat(http, "local:phi").is_error


def test_a_local_models_answer_is_verified_and_escalated_locally(with_local, provider):
    client = with_local().in_process()
    provider.always("local:llama3", FAIL)
    client.run("persistent_consult", prompt="Hi", execute_with="local:phi")
    client.run_plan(task("a", model="local:phi") | {"verify": True}, unattended=True)
    assert any(SPEC_GATE in call.text for call in provider.calls)

    provider.always("local:phi", answer("STATUS: BLOCKED | too hard"))
    assert client.run_plan(task("b", model="local:phi"), unattended=True).status == "failed"
    assert providers_called(provider) == {"local"}

    with pytest.raises(InvalidRequest, match="local_only: false"):
        client.run("persistent_consult", prompt="Hi", execute_with="local", verify_with="glm")


def test_the_other_tasks_of_its_plan_still_use_hosted_models(with_local, provider):
    client = with_local().in_process()
    provider.always("local", error(500))
    plan = client.call("preview_plan", plan={"tasks": [task("a", model="local"), task("b")]})
    run = client.run("execute_routing_plan", plan=plan.model_dump_json())
    assert [step.status for step in run.steps] == ["failed", "succeeded"]
    assert {call.provider for call in provider.calls_for("do a.")} == {"local"}


def test_a_preview_names_the_hosted_tasks_that_get_a_local_tasks_output(with_local):
    tasks = [task("a", model="local"), task("b", "a", model="glm"), task("c", "a", model="local")]
    shown = with_local().cli("plan", "-", stdin=json.dumps({"tasks": tasks}))
    assert "may reach hosted models, in b." in shown.stdout


def test_a_conversation_with_a_local_model_leaves_only_if_it_says_so(with_local, provider):
    client = with_local().in_process()
    first = client.run("consult_local", prompt="secret")
    with pytest.raises(InvalidRequest, match="local_only: false"):
        client.run("consult_glm", prompt="and?", continue_from=first.id)
    assert providers_called(provider) == {"local"}
    released = client.run("consult_glm", prompt="and?", continue_from=first.id, local_only=False)
    assert released.status == "succeeded"


def test_it_falls_back_if_the_caller_or_the_config_says_so(with_local, provider):
    provider.always("local", error(500))
    asked = with_local().cli("ask", "-m", "local", "--no-local-only", "--json", "Hi")
    assert json.loads(asked.stdout)["result"]["model"].startswith("requesty:")
    configured = with_local(providers={"local": {"fallback": ["glm:glm"]}}).in_process()
    assert configured.run("consult_local", prompt="Hi").result["model"].startswith("glm:")


def test_routed_work_still_falls_back_and_so_does_its_follow_up(with_local, provider):
    client = with_local().in_process()
    first = client.ask(None, **SIMPLE_CODE)
    assert first.result["model"] == "local:phi"
    provider.always("local", error(500))
    for run in (client.ask(None, **SIMPLE_CODE), client.ask(None, continue_from=first.id)):
        assert run.result["model"].startswith("requesty:")


@pytest.mark.parametrize(
    ("older", "cause"),
    [
        ({"self_hosted": False}, "[providers.gpu] is not self_hosted"),
        ({"base_url": "{}/glm"}, "gpu has the address of glm"),
    ],
)
def test_a_worker_with_an_older_config_sends_nothing_to_a_hosted_address(
    deploy, provider, older, cause
):
    # Only the worker has the key, so chats go to it too.
    gpu = {"base_url": f"{provider.url}/gpu", "self_hosted": True, "api_key_env": "GLM_API_KEY"}
    stale = gpu | older
    stale["base_url"] = stale["base_url"].format(provider.url)
    cluster = deploy(cluster=True, config={"providers": {"gpu": stale}})
    cluster.worker()
    tier = {"members": ["gpu:a", "gpu:b"], "chairman": "gpu:a"}
    cluster.configure({"providers": {"gpu": gpu}, "council": {"tiers": {"quick": tier}}})
    server = cluster.serve()
    client, private = cluster.driver(server), {"local_only": True}

    runs = [
        client.ask("gpu:a", **private),
        client.run_plan(task("a", model="gpu:a"), **private),
        client.run("persistent_consult", prompt="Hi", execute_with="gpu:a", **private),
        client.run("consult_council", query="Hi", confidence="quick", **private),
    ]
    refused = chat(cluster.http(server), "gpu:a", **private)

    assert provider.calls == []
    assert [run.status for run in runs] == ["failed"] * 4
    assert cause in runs[0].error.message
    assert cause in refused.text
    assert client.ask("gpu:a", local_only=False).status == "succeeded"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("name", "url", "resolves_to", "cause"),
    [
        ("local", "http://gpu.test:11434", "10.0.0.5", None),
        ("local", "http://100.101.102.103:11434", None, None),
        ("local", "https://llm.vendor.test", "11.0.0.1", "is not a private address"),
        ("local", "https://openrouter.ai/api", None, "the address of openrouter"),
        ("gpu", "https://llm.team.test/v1", "11.0.0.1", None),
        ("gpu", "https://api.groq.com/openai/v1", "11.0.0.1", "the address of Groq"),
    ],
)
async def test_an_address_is_judged_by_whose_it_is(name, url, resolves_to, cause):
    """No connection is made, and no name is really looked up."""
    catalog = build_catalog({"providers": {"gpu": {"base_url": url, "self_hosted": True}}})
    with mock.patch.object(socket, "getaddrinfo", return_value=[(0, 0, 0, "", (resolves_to, 0))]):
        why = await why_hosted(catalog, name, url)
    assert cause in why if cause else why is None
