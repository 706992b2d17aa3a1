"""Chats share the team's breakers, budgets and hosts."""

import asyncio
import json
import signal

import openai
import pytest
from sqlalchemy import Engine, event

from modelyard.domain.callers import ADMIN
from modelyard.proxy.request import parse_chat_request
from tests.proxy.test_protocol import FALLBACK, FLASH, HELLO, OPENING, USAGE, chat, text_of
from tests.support.codex import codex_config, says
from tests.support.deployment import EVERY_KEY
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, delta, error, stream

# A call of 1,000 output tokens costs a dollar.
PRICES = {"prices": {rung: {"input": 0, "output": 1000} for rung in (FLASH, FALLBACK)}}


def spent(driver, user):
    return driver.call("router_stats").spend.by_user.get(user)


def test_two_front_ends_share_breakers_and_budgets_and_record_every_call(deploy, provider, connect):
    cluster = deploy(cluster=True, config=PRICES)
    one, other = (cluster.serve(keys=EVERY_KEY) for _ in range(2))
    admin = cluster.driver(one)
    token = admin.call("add_user", name="capped", monthly_budget_usd=10).token

    async def burst():
        async with (
            openai.AsyncOpenAI(base_url=f"{one.url}/v1", api_key=token, max_retries=0) as first,
            openai.AsyncOpenAI(base_url=f"{other.url}/v1", api_key=token, max_retries=0) as second,
        ):
            calls = (chat(client, max_tokens=1000) for client in [first, second] * 50)
            return await asyncio.gather(*calls, return_exceptions=True)

    provider.always("", answer("Hi", completion_tokens=1000))
    statuses = [getattr(result, "status_code", 200) for result in asyncio.run(burst())]
    assert (statuses.count(200), statuses.count(402), len(provider.calls)) == (10, 90, 10)
    assert spent(admin, "capped").cost_usd == 10

    provider.reset()
    provider.always("openrouter", error(500))
    for _ in range(3):
        chat(connect(one))
    chat(connect(other))
    assert provider.rungs == [FLASH, FALLBACK] * 3 + [FALLBACK]

    provider.always("requesty", stream(delta("Hi", "stop"), USAGE))
    list(chat(connect(other), stream=True))
    other.signal(signal.SIGTERM)
    other.wait()
    recorded = spent(admin, "admin")
    assert (recorded.attempts, recorded.succeeded, recorded.output_tokens) == (8, 5, 4 * 20 + 2)
    assert admin.call("list_runs").runs == []
    metrics = cluster.http(one).get("/metrics").text
    assert 'deepseek-v4-flash",outcome="ok",provider="requesty"} 5.0' in metrics


def test_a_budget_lease_counts_against_runs_and_is_given_back(deploy, provider, connect):
    deployment = deploy(config=PRICES)
    server = deployment.serve()
    token = deployment.driver(server).call("add_user", name="capped", monthly_budget_usd=20).token
    client, driver = connect(server, token), deployment.driver(server, token)
    provider.on("", stream(delta("Hi"), rest := Hold(), delta("", "stop"), USAGE))
    chunks = chat(client, stream=True)
    assert provider.calls[0].body["max_tokens"] == 20_000

    run_id = driver.start("consult", prompt="Hi", model="deepseek", max_tokens=19_000)
    assert driver.wait(run_id, timeout=1.5).status == "running"
    assert len(provider.calls) == 1
    rest.release()
    list(chunks)
    assert driver.wait(run_id).status == "succeeded"


def test_a_chat_touches_no_sql_until_its_batch_is_recorded(deploy, provider):
    driver = deploy().in_process()
    completions, statements = driver.portal.call(driver.frontend.open_chats), []

    async def many_chats():
        request = parse_chat_request(json.dumps({"model": "deepseek", "messages": HELLO}).encode())
        for _ in range(200):
            call, _ = await completions.route(ADMIN, request)
            await completions.complete(ADMIN, request, call, None)

    @event.listens_for(Engine, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        statements.append(statement)

    try:
        driver.portal.call(many_chats)
        stats = driver.call("router_stats")
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert stats.spend.by_user["admin"].attempts == 200
    assert stats.quality[FLASH].overall.successRate == 1
    assert 0 < sum("INTO spend" in statement for statement in statements) < 50


def test_a_model_on_a_gpu_worker_streams_and_its_death_ends_the_stream(deploy, provider, connect):
    provider.serve_local("qwen3")
    cluster = deploy(cluster=True, config={"runs": {"lease_s": 2}})
    gpu = cluster.worker("--providers", "local", keys=())
    server = cluster.serve(keys=EVERY_KEY)
    client = connect(server)
    provider.on("local", stream(OPENING, delta("On "), rest := Hold(), delta("GPU", "stop")))
    chunks = chat(client, model="local:qwen3", stream=True)
    assert text_of([next(chunks), next(chunks)]) == "On "
    rest.release()
    assert text_of(chunks) == "GPU"

    provider.always("local", stream(delta("Half"), Hold()))
    chunks = chat(client, model="auto", stream=True, extra_body={"local_only": True})
    next(chunks)
    gpu.kill()
    gpu.start()
    with pytest.raises(openai.APIError, match="broke off"):
        next(chunks)
    eventually(lambda: not provider.in_flight)
    assert {call.provider for call in provider.calls} == {"local"}


def test_codex_answers_a_conversation_but_is_never_sent_tools(deploy, provider, connect, tmp_path):
    client = connect(deploy(config=codex_config(tmp_path, provider)).serve())
    provider.always("codex", says("Four."))
    talk = [
        *HELLO,
        {"role": "assistant", "content": "Hi there"},
        {"role": "user", "content": "2+2?"},
    ]
    whole = chat(client, model="codex", messages=talk)
    assert (whole.choices[0].message.content, whole.usage.total_tokens) == ("Four.", 15)
    assert "Hi there" in provider.calls[0].text
    assert text_of(chat(client, model="codex", stream=True)) == "Four."
    chat(client, model="codex", tools=[{"type": "function", "function": {"name": "f"}}])
    assert provider.rungs[-1] == FALLBACK


def test_with_no_provider_a_chat_is_an_error_and_not_a_hand_back(deploy, connect):
    with pytest.raises(openai.APIStatusError, match="set OPENROUTER_API_KEY") as raised:
        chat(connect(deploy(keys=()).serve()), model="auto")
    assert raised.value.status_code == 503


def test_a_chat_does_not_spend_its_cap_again_after_its_worker_is_lost(deploy, provider):
    cluster = deploy(cluster=True, config=PRICES | {"runs": {"lease_s": 2, "absent_after_s": 3}})
    worker = cluster.worker(keys=["openrouter"])
    http = cluster.http(cluster.serve(keys=["requesty"]))

    async def kill_the_worker(request, seen):
        await asyncio.to_thread(worker.kill)
        return await answer("Nobody reads this.")(request, seen)

    provider.on("openrouter", kill_the_worker)
    body = {"model": "deepseek", "messages": HELLO, "max_cost_usd": 2}
    assert http.post("/v1/chat/completions", json=body).is_error
    assert provider.rungs == [FLASH]
