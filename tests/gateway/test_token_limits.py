"""Models get room to think, within what budgets and providers allow."""

import pytest

from tests.support.billing import CONFIG, BillingModel, orders
from tests.support.deployment import Deployment
from tests.support.driver import task
from tests.support.provider import answer, error

WRONG_NAME = (
    "Unsupported parameter: 'max_tokens' is not supported with this model. "
    "Use 'max_completion_tokens' instead."
)


@pytest.fixture(scope="module")
def team(tmp_path_factory, scripted_provider):
    with Deployment(tmp_path_factory.mktemp("limits"), scripted_provider, config=CONFIG) as made:
        made.server = made.serve()
        yield made


@pytest.fixture
def client(team, provider):
    return team.driver(team.server)


def limits(provider):
    return [call.body.get("max_tokens") for call in provider.calls]


def chat(http, **fields):
    body = {"model": "thinker", "messages": [{"role": "user", "content": orders()}]}
    return http.post("/v1/chat/completions", json=body | fields)


@pytest.mark.parametrize("effort", [None, "low", "medium", "high", "xhigh"])
def test_a_model_that_thinks_for_30_000_tokens_answers_at_once(client, provider, effort):
    provider.always("", BillingModel())
    run = client.run("consult", prompt=orders(thinks=30_000), model="glm", effort=effort)
    assert (run.status, len(provider.calls)) == ("succeeded", 1)


def test_planners_tasks_and_verifiers_have_room_to_think(client, provider):
    client.run("analyze_requirements", requirements="A service for short links, with tests.")
    client.run_plan(task("a", model="deepseek"), verify=True)
    assert len(provider.calls) >= 3
    assert min(limits(provider)) >= 32_000


@pytest.mark.parametrize("so_far", [None, "Half an ans"])
def test_a_reply_that_ran_out_is_asked_for_again_with_more(client, provider, so_far):
    provider.on("", answer(so_far, "length"), answer("A whole answer."))
    (step,) = client.ask().steps
    assert (step.output, step.cut_short) == ("A whole answer.", False)
    assert (limits(provider), len(set(provider.rungs))) == ([32_000, 128_000], 1)


@pytest.mark.parametrize(
    "second", [answer("Half an ans", "length"), error(500)], ids=["cut", "500"]
)
def test_an_answer_that_cannot_be_finished_is_kept_and_marked(client, provider, second):
    provider.on("", answer("Half an ans", "length"), second)
    (step,) = client.ask().steps
    assert (step.output, step.cut_short, len(provider.calls)) == ("Half an ans", True, 2)


def test_a_limit_that_the_caller_names_is_never_raised(client, provider):
    provider.always("", answer("Half an ans", "length"))
    client.ask(max_tokens=50)
    client.run_plan(task("a") | {"max_tokens": 60})
    assert limits(provider) == [50, 60]


def test_a_small_cap_lowers_the_limit_to_what_it_covers(client, provider):
    provider.always("", model := BillingModel())
    run = client.run("consult", prompt=orders(thinks=1500), model="thinker", max_cost_usd=0.05)
    assert run.status == "succeeded"
    assert 1510 < limits(provider)[0] < 2000
    assert run.cost_usd == pytest.approx(model.bills["admin"])


def test_an_answer_that_a_cap_cut_short_says_so(client, provider):
    provider.on("", answer("Half an ans", "length", completion_tokens=1500))
    (step,) = client.ask("thinker", max_cost_usd=0.05).steps
    assert (step.output, step.cut_short, len(provider.calls)) == ("Half an ans", True, 1)
    assert "budget lowered the token limit" in step.notes[0]


def test_a_cap_that_covers_no_useful_answer_pays_for_none(client, provider):
    run = client.ask("thinker", max_cost_usd=0.01)
    assert (run.error.code, provider.calls) == ("budget_exceeded", [])


def test_a_councils_members_share_a_small_cap_and_answer_side_by_side(
    deploy, provider, council_script
):
    members = [f"openrouter:acme/{family}" for family in ("claude", "gemini", "qwen")]
    tier = {"members": members, "chairman": members[0]}
    config = {
        "prices": {member: {"input": 0, "output": 25} for member in members},
        "council": {"tiers": {"high": tier}},
    }
    client = deploy(config=config).in_process()
    run = client.run("consult_council", query="Tabs or spaces?", max_cost_usd=0.3)
    drafts = limits(provider)[:3]
    assert run.status == "succeeded"
    assert 3500 < min(drafts) <= 3600


def test_a_council_of_long_thinkers_keeps_enough_of_its_cap_for_a_conclusion(deploy, provider):
    async def think_for_5000_tokens(request, seen):
        if (limit := seen.body["max_tokens"]) < 5000:
            return await answer("", "length", completion_tokens=limit)(request, seen)
        return await answer("An opinion.", completion_tokens=5000)(request, seen)

    provider.always("", think_for_5000_tokens)
    prices = {"openrouter:acme/claude": 25, "openrouter:acme/gpt": 25, "openrouter:acme/qwen": 2}
    tier = {"members": list(prices), "chairman": "openrouter:acme/claude"}
    config = {
        "prices": {member: {"input": 0, "output": usd} for member, usd in prices.items()},
        "council": {"tiers": {"high": tier}},
    }
    client = deploy(config=config).in_process()
    run = client.run("consult_council", query="Tabs or spaces?", max_cost_usd=0.3)
    assert run.steps[-1].id.startswith("chair")
    assert run.steps[-1].status == "succeeded"


@pytest.mark.parametrize(
    ("message", "asked"),
    [
        ("max_tokens is too large: 32000. This model supports at most 16384 tokens", [16_384]),
        ("max_tokens is too large for this model", [16_000]),
    ],
    ids=["says how many", "does not"],
)
def test_a_limit_that_the_model_refuses_is_lowered(client, provider, message, asked):
    provider.on("", error(400, message))
    assert client.ask("thinker").status == "succeeded"
    assert limits(provider) == [32_000, *asked]


def test_a_call_that_has_to_wait_does_not_repeat_what_was_rejected(client, provider):
    busy = error(429, headers={"Retry-After": "1.1"})
    rejections = ["max_tokens is too large: at most 8192", "reasoning is not supported"]
    provider.on("", *(error(400, message) for message in rejections), busy)
    assert client.ask("thinker", effort="low").status == "succeeded"
    assert limits(provider) == [32_000, 8192, 8192, 8192]
    assert ["reasoning" in call.body for call in provider.calls] == [True, True, False, False]


def test_a_reply_is_not_paid_for_again_when_the_model_allows_hardly_more(client, provider):
    at_most = error(400, "max_tokens is too large. This model supports at most 32768 tokens")
    provider.on("", answer("Half an ans", "length"), at_most)
    assert client.ask("thinker").steps[0].output == "Half an ans"
    assert limits(provider) == [32_000, 128_000]


def test_a_chats_limit_goes_under_the_name_that_the_provider_heeds(team, provider):
    provider.always("", model := BillingModel())
    chat(team.http(team.server), max_completion_tokens=2000, max_cost_usd=0.06)
    assert 0.05 <= model.bills["admin"] < 0.06


def test_the_config_can_give_a_providers_name_for_the_limit(deploy, provider):
    providers = {"openrouter": {"limit_field": "max_completion_tokens"}}
    deploy(config=CONFIG | {"providers": providers}).in_process().ask("thinker", max_tokens=50)
    body = provider.calls[0].body
    assert (body["max_completion_tokens"], "max_tokens" in body) == (50, False)


def test_a_model_that_refuses_max_tokens_is_sent_the_other_name_from_then_on(deploy, provider):
    async def like_openai(request, seen):
        respond = error(400, WRONG_NAME) if "max_tokens" in seen.body else answer("Hi")
        return await respond(request, seen)

    provider.always("", like_openai)
    client = deploy(config=CONFIG).in_process()
    assert [client.ask("thinker").status for _ in range(2)] == ["succeeded"] * 2
    sent = [call.body.get("max_completion_tokens") for call in provider.calls]
    assert sent == [None, 32_000, 32_000]


def test_a_chat_with_no_limit_and_no_budget_is_sent_none(team, provider):
    assert chat(team.http(team.server)).is_success
    assert limits(provider) == [None]
