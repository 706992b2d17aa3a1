"""Somebody who is waiting gets a healthy fallback, and is not held up by another's stream."""

import json
from contextlib import ExitStack

from aiohttp import web

from tests.proxy.test_protocol import FALLBACK, FLASH, HELLO
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import delta, error


def busy_for(seconds):
    return error(429, headers={"Retry-After": str(seconds)})


def test_a_consult_goes_to_the_next_rung_in_place_of_a_long_wait(embedded_client, provider):
    provider.always("openrouter", busy_for(47))
    for _ in range(2):
        assert embedded_client.ask().steps[0].model == FALLBACK
    assert provider.rungs == [FLASH, FALLBACK, FALLBACK]


def test_a_chat_comes_back_from_a_busy_worker_to_the_front_ends_own_rung(deploy, provider):
    cluster = deploy(cluster=True)
    cluster.worker(keys=["openrouter"])
    http = cluster.http(cluster.serve(keys=["requesty"]))
    provider.always("openrouter", busy_for(47))
    assert http.post(
        "/v1/chat/completions", json={"model": "deepseek", "messages": HELLO}
    ).is_success
    assert provider.rungs == [FLASH, FALLBACK]


def test_a_busy_rung_is_waited_for_once_the_others_have_failed(embedded_client, provider):
    provider.on("openrouter", busy_for(1.5))
    provider.on("requesty", error(500))
    assert embedded_client.ask().status == "succeeded"
    assert provider.rungs == [FLASH, FALLBACK, FLASH]


def test_a_busy_free_rung_is_waited_for_if_the_budget_covers_no_other(embedded_client, provider):
    provider.on("copilot", busy_for(1.5))
    assert embedded_client.ask("copilot", max_cost_usd=0.000001).status == "succeeded"
    assert provider.rungs == ["copilot:gpt-4.1"] * 2


def test_a_plan_waits_for_the_rung_that_it_prefers(embedded_client, provider):
    provider.on("openrouter", busy_for(1.5))
    embedded_client.run_plan(task("a", model="deepseek"))
    assert provider.rungs == [FLASH, FLASH]


def test_streams_that_nobody_reads_give_up_the_local_models_slots(deploy, provider):
    async def endless(request, seen):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(500):
            await response.write(f"data: {json.dumps(delta('x' * 100_000))}\n\n".encode())
        return response

    provider.serve_local("qwen3")
    provider.on("local", *[endless] * 4)
    deployment = deploy(keys=())
    http = deployment.http(deployment.serve())
    body = {"model": "local:qwen3", "messages": HELLO}
    with ExitStack() as unread:
        for _ in range(4):
            streamed = body | {"stream": True}
            unread.enter_context(http.stream("POST", "/v1/chat/completions", json=streamed))
        assert len(provider.in_flight) == 4
        assert http.post("/v1/chat/completions", json=body).is_success
        eventually(lambda: not provider.in_flight)
