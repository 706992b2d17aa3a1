"""What providers really send back, and what becomes of it."""

import json
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.providers.error_replies import parse_retry_after
from modelyard.providers.failures import ProviderFailure
from modelyard.providers.openai_replies import ResponseParser
from tests.support.deployment import key_of
from tests.support.driver import outcomes
from tests.support.provider import answer, completion, delta, error, keep_alive, reply, stream

STREAMING = {"providers": {"openrouter": {"stream": True}}}
GEMINI_DAILY_QUOTA = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}


@pytest.mark.parametrize(
    ("model", "respond", "outcome"),
    [
        ("deepseek", reply({"error": {"code": 502, "message": "upstream died"}}), "unavailable"),
        ("deepseek", reply({"error": "overloaded"}), "unavailable"),
        (
            "deepseek",
            reply({"choices": [{"error": {"code": 502}, "message": {"content": "ha"}}]}),
            "unavailable",
        ),
        ("deepseek", reply({"choices": []}), "broken_reply"),
        ("deepseek", reply(b"<html>Sign in to the Wi-Fi</html>"), "broken_reply"),
        ("deepseek", reply(b"<html>Bad gateway</html>", 502), "unavailable"),
        ("deepseek", reply(b"", 302, {"Location": "/elsewhere"}), "unavailable"),
        ("deepseek", answer("  \n"), "empty"),
        ("deepseek", answer("<think>hmm, well</think>"), "empty"),
        ("deepseek", answer("half an", "error"), "broken_reply"),
        ("deepseek", answer("half an", "content_filter"), "refused"),
        ("deepseek", error(401), "auth_error"),
        ("deepseek", error(402), "no_balance"),
        ("deepseek", error(403, "input was flagged by moderation"), "refused"),
        ("deepseek", error(400, "maximum context length is 8192 tokens"), "too_long"),
        ("glm", error(400, code="1301"), "refused"),
        ("glm", error(429, code="1308"), "no_balance"),
        ("glm", answer("half an", "sensitive"), "refused"),
        (
            "minimax",
            reply({"base_resp": {"status_code": 1008, "status_msg": "broke"}}),
            "no_balance",
        ),
        ("minimax", reply({"base_resp": {"status_code": 1004}}), "auth_error"),
        (
            "gemini-pro",
            reply([{"error": {"code": 400, "message": "API key not valid."}}], 400),
            "auth_error",
        ),
        ("gemini-pro", error(429, details=[GEMINI_DAILY_QUOTA]), "no_balance"),
    ],
)
def test_a_failure_is_classified_and_the_next_rung_answers(
    embedded_client, provider, model, respond, outcome
):
    provider.on("", respond)
    run = embedded_client.ask(model)
    assert outcomes(run) == [outcome, "ok"]
    assert run.result["model"] == provider.rungs[1] != provider.rungs[0]


@pytest.mark.parametrize(
    ("model", "respond"),
    [
        ("deepseek", error(402, headers={"Retry-After": "0"})),
        ("deepseek", reply({"error": {"code": 429}}, headers={"Retry-After": "0"})),
        ("glm", error(429, code="1302", headers={"Retry-After": "0"})),
        ("minimax", reply({"base_resp": {"status_code": 1002}}, headers={"Retry-After": "0"})),
        ("gemini-pro", error(429, details=[{"retryDelay": "0.01s"}])),
    ],
)
def test_each_providers_form_of_a_rate_limit_is_retried(embedded_client, provider, model, respond):
    provider.on("", respond)
    assert outcomes(embedded_client.ask(model)) == ["rate_limited", "ok"]
    assert provider.rungs[0] == provider.rungs[1]


def test_requestys_spend_cap_is_no_balance(embedded_client, provider):
    provider.on("requesty", error(412))
    assert outcomes(embedded_client.ask("requesty")) == ["no_balance"]


def test_a_429_that_means_no_balance_is_not_retried_and_its_cause_is_shown(
    embedded_client, provider
):
    provider.on("glm", error(429, "Insufficient balance", code="1113"))
    refused, answered = embedded_client.ask("glm").steps[0].attempts
    assert refused.error == "HTTP 429, code 1113: Insufficient balance"
    assert answered.model == "openrouter:z-ai/glm-5.1"


def test_reasoning_that_used_every_token_is_paid_for_but_is_no_answer_and_no_strike(
    embedded_client, provider
):
    provider.always("openrouter", answer(None, "length", completion_tokens=4096, cost=0.25))
    runs = [embedded_client.ask() for _ in range(4)]
    assert [outcomes(run) for run in runs] == [["empty", "empty", "ok"]] * 4
    assert runs[0].cost_usd > 0.25
    assert embedded_client.call("router_stats").health == {}


def test_an_answer_that_hit_the_token_limit_is_returned_and_marked(embedded_client, provider):
    provider.always("openrouter", answer("The first half", "length"))
    result = embedded_client.ask().result
    assert (result["output"], result["cut_short"]) == ("The first half", True)


def test_over_long_prompts_do_not_shut_a_provider_for_others(embedded_client, provider):
    provider.on("openrouter", *[error(400, "prompt is too long")] * 4)
    for _ in range(4):
        embedded_client.ask()
    assert embedded_client.ask().result["model"].startswith("openrouter:")


def test_a_stream_is_joined_and_its_comments_are_skipped(deploy, provider):
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    pieces = [delta("one\u2028two "), ": ping", delta("\ud83d"), delta("\ude00", "stop")]
    provider.on("openrouter", stream(": ping", *pieces, usage, "data: [DONE]"))
    run = deploy(config=STREAMING).in_process().ask()
    assert (run.result["output"], run.input_tokens) == ("one\u2028two \U0001f600", 7)
    assert provider.calls[0].body["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ([], "broken_reply"),
        (["data: [DONE]"], "broken_reply"),
        (['data: {"choi'], "broken_reply"),
        ([{"error": {"code": 502, "message": "gone"}}], "unavailable"),
    ],
)
def test_a_stream_that_ends_badly_is_recorded_as_a_failure(deploy, provider, ending, outcome):
    provider.on("openrouter", stream(delta("The first half"), *ending))
    run = deploy(config=STREAMING).in_process().ask()
    assert outcomes(run) == [outcome, "ok"]
    assert "first half" not in run.result["output"]


def test_keep_alive_bytes_do_not_extend_the_deadline(deploy, provider):
    provider.on("openrouter", keep_alive)
    run = deploy(config={"timeouts": {"attempt_s": 1}}).in_process().ask()
    assert outcomes(run) == ["timeout", "ok"]


@pytest.mark.parametrize(
    "respond", [error(401, f"bad key {key_of('openrouter')}"), answer(key_of("openrouter"))]
)
def test_a_key_that_the_provider_echoes_is_removed(embedded_client, provider, respond):
    provider.on("openrouter", respond)
    shown = embedded_client.ask().model_dump_json()
    assert "[key]" in shown
    assert key_of("openrouter") not in shown


def test_leading_thoughts_are_not_part_of_the_answer(embedded_client, provider):
    provider.on("openrouter", answer("<think>2 and 2</think>\n4, as <think> tags go"))
    assert embedded_client.ask().result["output"] == "4, as <think> tags go"


def test_a_reply_with_no_usage_is_estimated_and_says_so(embedded_client, provider):
    provider.on("openrouter", reply(completion("x" * 400) | {"usage": None}))
    (attempt,) = embedded_client.ask().steps[0].attempts
    assert (attempt.estimated, attempt.output_tokens) == (True, 32_000)
    assert attempt.cost_usd > 0


def test_thinking_that_gemini_counts_only_in_the_total_is_paid_for(embedded_client, provider):
    provider.on("gemini", answer("yes", total_tokens=1120))
    assert embedded_client.ask("gemini-pro").output_tokens == 1020


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        *[("7", 7), ("0.5", 0.5), ("-3", 0), ("Sun, 06 Nov 1994 08:49:37 GMT", 0)],
        *[("soon", None), ("", None), ("nan", None), ("inf", None)],
    ],
)
def test_retry_after_is_read_in_both_forms(header, seconds):
    assert parse_retry_after(header) == seconds


def test_retry_after_as_a_future_date_is_the_time_until_then():
    assert parse_retry_after(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(
        600, abs=30
    )


KEYS = st.sampled_from(
    [
        "choices",
        "message",
        "delta",
        "content",
        "finish_reason",
        "error",
        "code",
        "usage",
        "prompt_tokens",
        "completion_tokens",
        "cost",
        "base_resp",
        "status_code",
        "refusal",
        "type",
        "text",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@given(st.sampled_from([200, 400, 429, 500]), JSON | JSON.map(completion), st.text(max_size=30))
def test_any_reply_is_an_answer_or_a_declared_failure(status, body, retry_after):
    try:
        read = ResponseParser(status, {"retry-after": retry_after}, {}).parse_whole(
            json.dumps(body).encode()
        )
    except ProviderFailure:
        return
    assert status == 200
    assert read.text.strip()
