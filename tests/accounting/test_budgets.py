"""Hard caps on spend. Here every call costs exactly one dollar, the most that it can."""

import asyncio
import secrets

import aiohttp
import pytest

from tests.support.deployment import Deployment
from tests.support.driver import statuses, task
from tests.support.provider import answer, error

DEAR = "openrouter:acme/dear"
CONFIG = {
    "prices": {DEAR: {"input": 0, "output": 1000}},
    "models": {"dear": {"chain": [DEAR], "plan_max_tokens": 1000}},
    "breaker": {"failures": 1000},
}
ASK = {"prompt": "hello", "model": "dear", "max_tokens": 1000}


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def priced(request, tmp_path_factory, scripted_provider, postgres):
    url = postgres.new_database() if request.param == "cluster" else None
    with Deployment(
        tmp_path_factory.mktemp("priced"), scripted_provider, database_url=url, config=CONFIG
    ) as deployment:
        deployment.workers(2 if url else 0)
        deployment.server = deployment.serve()
        deployment.admin = deployment.driver(deployment.server)
        yield deployment


@pytest.fixture(autouse=True)
def full_length_answers(provider):
    provider.always("", answer("an answer", completion_tokens=1000))


def member(deployment, budget):
    return deployment.admin.call("add_user", name=secrets.token_hex(4), monthly_budget_usd=budget)


@pytest.mark.anyio
async def test_200_parallel_calls_against_a_budget_for_10_spend_no_more(priced, provider):
    user = member(priced, 10)
    http = priced.http(priced.server, user.token)
    headers = {"Authorization": f"Bearer {user.token}"}

    async def ask():
        async with aiohttp.request(
            "POST", f"{priced.server.url}/v1/consult?wait=50", json=ASK, headers=headers
        ) as reply:
            return reply.status

    assert sorted(await asyncio.gather(*(ask() for _ in range(200)))) == [200] * 10 + [402] * 190
    assert len(provider.calls) == 10
    assert priced.admin.call("router_stats").spend.by_user[user.name].cost_usd == 10
    refusal = http.post("/v1/consult", json=ASK)
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (402, "budget_exceeded")
    assert f"{user.name}'s monthly budget of $10.00" in refusal.json()["error"]["message"]


def test_a_wide_plan_waits_at_its_cap_and_goes_on_under_a_higher_one(priced, provider):
    wide = [task(f"t{n}", model="dear") for n in range(12)]
    run = priced.admin.run_plan(
        *wide, task("last", *(t["id"] for t in wide), model="dear"), max_cost_usd=5
    )
    assert (run.status, run.cost_usd, len(provider.calls)) == ("waiting", 5, 5)
    assert "max_cost_usd of $5.00" in run.error.message
    assert statuses(run)["last"] == "held"
    resumed = priced.admin.run("resume_run", run_id=run.id, max_cost_usd=13)
    assert (resumed.status, resumed.cost_usd, len(provider.calls)) == ("succeeded", 13, 13)


def test_a_plan_stopped_by_the_monthly_budget_goes_on_once_it_is_raised(priced):
    user = member(priced, 1)
    driver = priced.driver(priced.server, user.token)
    run = driver.run_plan(task("a", model="dear"), task("b", "a", model="dear"))
    assert statuses(run) == {"a": "succeeded", "b": "over_budget"}
    priced.admin.call("update_user", name=user.name, unlimited=True)
    assert driver.run("resume_run", run_id=run.id).status == "succeeded"


def test_what_a_call_did_not_use_of_its_reservation_is_free_for_the_next(priced, provider):
    provider.reset()
    run = priced.admin.run_plan(
        *(task(n, model="dear", sleep=0.1) for n in range(4)), max_cost_usd=2.5
    )
    assert (run.status, run.cost_usd) == ("succeeded", pytest.approx(0.08))
    assert provider.most_in_flight <= 2


def test_a_failed_attempt_that_was_billed_counts_against_the_next(priced, provider):
    provider.reset()
    provider.on("", answer(None, "length", cost=1))
    run = priced.admin.ask(max_cost_usd=1)
    assert (run.error.code, run.cost_usd, len(provider.calls)) == ("budget_exceeded", 1, 1)


def test_a_failed_run_reports_its_cost(priced, provider):
    provider.reset()
    provider.on("", answer("fine", completion_tokens=1000), error(500))
    run = priced.admin.run_plan(task("a", model="dear"), task("b", "a", model="dear"))
    assert (run.status, run.cost_usd) == ("failed", 1)


@pytest.mark.anyio
async def test_a_model_with_no_known_price_is_refused_under_a_budget_as_a_tool_error(
    priced, provider
):
    async with priced.mcp_http(priced.server, member(priced, 100).token) as client:
        result = await client.call_tool(
            "consult", {"prompt": "x", "model": "openrouter:acme/unpriced"}
        )
    assert result.is_error
    assert 'add [prices."openrouter:acme/unpriced"]' in result.content[0].text
    assert provider.calls == []


def test_a_spent_budget_does_not_stop_free_models(priced):
    assert (
        priced.driver(priced.server, member(priced, 0).token).ask("copilot").status == "succeeded"
    )
