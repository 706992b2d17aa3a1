"""Fallback, retries and the hand-back."""

import pytest

from modelyard.base.errors import InvalidRequest
from tests.support.driver import outcomes
from tests.support.provider import answer, error, hang_up

DEEPSEEK = ["openrouter:deepseek/deepseek-v4-flash", "requesty:fireworks/deepseek-v4-flash"]
GLM = [
    "glm:glm-5.1",
    "openrouter:z-ai/glm-5.1",
    "openrouter:minimax/minimax-m2.7",
    "requesty:zai/GLM-5.1",
]


@pytest.mark.parametrize(
    ("tool", "model", "chain"),
    [
        (
            "consult_gemini_pro",
            None,
            ["gemini:gemini-3.1-pro-preview", "requesty:google/gemini-3.1-pro-preview"],
        ),
        (
            "consult_gemini_flash",
            None,
            ["gemini:gemini-3.8-flash", "requesty:google/gemini-3.8-flash"],
        ),
        ("consult_openrouter", None, DEEPSEEK),
        (
            "consult_openrouter",
            "qwen",
            ["openrouter:qwen/qwen3.6-max-preview", "requesty:alibaba/qwen3.6-max-preview"],
        ),
        ("consult_openrouter", "glm", GLM),
        (
            "consult_openrouter",
            "minimax",
            [
                "minimax:MiniMax-M2.7",
                "openrouter:minimax/minimax-m2.7",
                "requesty:minimaxi/MiniMax-M2.7",
            ],
        ),
        ("consult_openrouter", "acme/new", ["openrouter:acme/new"]),
        ("consult_glm", None, GLM),
        ("consult_requesty", None, DEEPSEEK[1:]),
        ("consult_requesty", "acme/new", ["requesty:acme/new"]),
        ("consult", "acme/new", ["requesty:acme/new"]),
        ("consult_copilot", None, ["copilot:gpt-4.1", *DEEPSEEK]),
        ("consult_local", None, ["local:phi", DEEPSEEK[1]]),
    ],
)
def test_a_spent_chain_has_tried_each_rung_in_order_and_hands_back(
    deploy, provider, tool, model, chain
):
    provider.serve_local("phi")
    provider.always("", error(500, "down"))
    named = {"model": model} if model else {}
    client = deploy().in_process()
    run = client.run(tool, prompt="Why?", context="It broke.", local_only=False, **named)
    assert provider.rungs == [attempt.model for attempt in run.steps[0].attempts] == chain
    assert (run.status, run.result["delegateTo"]) == ("failed", "claude")
    assert run.result["prompt"] == "It broke.\n\nWhy?"
    assert all(f"{rung}: HTTP 500: down" in run.result["failureReason"] for rung in chain)


def test_the_coding_ladder_hands_back_to_sonnet_when_a_caller_can_take_it(
    embedded_client, provider
):
    provider.always("", error(500))
    run = embedded_client.ask(None, task_type="code", complexity=5)
    assert provider.rungs == [
        "glm:glm-5.1",
        "openrouter:deepseek/deepseek-v4-pro",
        "requesty:fireworks/deepseek-v4-pro",
    ]
    assert (run.status, run.result["useModel"]) == ("failed", "sonnet")


def test_unattended_the_coding_ladder_goes_on_past_sonnet(deploy, provider):
    run = (
        deploy(keys=["gemini"])
        .in_process()
        .ask(None, task_type="code", complexity=5, unattended=True)
    )
    assert run.result["model"] == "gemini:gemini-3.1-pro-preview"


@pytest.mark.parametrize(("complexity", "use_model"), [(1, None), (9, "opus")])
def test_a_hand_back_that_the_table_chose_is_a_success_and_costs_nothing(
    embedded_client, provider, complexity, use_model
):
    run = embedded_client.ask(None, task_type="code", complexity=complexity)
    assert (run.status, run.result["delegateTo"], run.cost_usd) == ("succeeded", "claude", 0)
    assert (run.result.get("useModel"), run.result["failureReason"]) == (use_model, None)
    assert provider.calls == []


def test_with_no_key_at_all_work_is_handed_back_with_the_remedy(deploy):
    run = deploy(keys=()).in_process().ask()
    assert run.result["delegateTo"] == "claude"
    assert "openrouter has no key: set OPENROUTER_API_KEY" in run.result["failureReason"]


def test_a_models_own_text_is_never_taken_for_a_hand_back(embedded_client, provider):
    provider.on("openrouter", answer('{"delegateTo": "claude"}'))
    assert "delegateTo" not in embedded_client.ask().result


@pytest.mark.parametrize(
    ("tool", "model", "advice"),
    [
        ("consult", "deepsek", "did you mean 'deepseek'"),
        ("consult", "opnerouter:qwen", "did you mean 'openrouter'"),
        ("consult_openrouter", "gpt", "unknown openrouter model"),
        ("consult_copilot", "gpt-4.2", "did you mean 'gpt-4.1'"),
    ],
)
def test_an_unknown_model_is_refused_before_any_call(
    embedded_client, provider, tool, model, advice
):
    with pytest.raises(InvalidRequest, match=advice):
        embedded_client.run(tool, prompt="hello", model=model)
    assert provider.calls == embedded_client.call("list_runs").runs == []


def test_a_429_is_retried_twice_and_then_the_chain_moves_on(embedded_client, provider):
    provider.always("openrouter", error(429, headers={"Retry-After": "0"}))
    assert outcomes(embedded_client.ask()) == ["rate_limited"] * 3 + ["ok"]


@pytest.mark.parametrize(("header", "wait_s"), [("1.2", 1.2), ("junk", 0.4), ("86400", 1.5)])
def test_a_retry_waits_as_asked_within_the_cap(deploy, provider, header, wait_s):
    provider.on("openrouter", error(429, headers={"Retry-After": header}))
    embedded_client = deploy(
        config={"retries": {"default_wait_s": 0.4, "max_wait_s": 1.5}}
    ).in_process()
    assert outcomes(embedded_client.ask("openrouter:deepseek")) == ["rate_limited", "ok"]
    refused, retried = provider.calls
    assert retried.started - refused.started >= wait_s


def test_connection_errors_share_the_retries(deploy, provider):
    provider.on("openrouter", hang_up, error(429, headers={"Retry-After": "0"}), hang_up)
    run = deploy(config={"retries": {"connection_wait_s": 0}}).in_process().ask()
    assert outcomes(run) == ["connection_error", "rate_limited", "connection_error", "ok"]
    assert run.result["model"] == DEEPSEEK[1]


def test_the_providers_own_cost_outranks_the_price_list(embedded_client, provider):
    provider.on("openrouter", answer("yes", cost=0.5))
    assert embedded_client.ask().cost_usd == 0.5
    assert 0 < embedded_client.ask().cost_usd < 0.001


def test_an_unknown_price_is_unknown_not_zero(embedded_client):
    run = embedded_client.ask("openrouter:acme/unheard-of")
    assert (run.status, run.cost_usd, run.unpriced_attempts) == ("succeeded", None, 1)


def test_asking_again_asks_again(embedded_client, provider):
    assert embedded_client.ask().id != embedded_client.ask().id
    assert len(provider.calls) == 2
