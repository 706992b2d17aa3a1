"""Vendors' errors, in the forms that they take: what each means, and whom it can affect."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.providers import failures
from modelyard.providers.error_replies import ErrorReply
from modelyard.providers.openai_replies import ResponseParser
from tests.providers.test_replies import JSON


def classified(status, body, prompt="What is a lease?", **request):
    if isinstance(body, str):
        body = {"error": {"message": body}}
    sent = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 32_000} | request
    with pytest.raises(ErrorReply) as raised:
        ResponseParser(status, {}, {}).parse_whole(json.dumps(body).encode())
    return raised.value.classify(sent)


def upstream(code, raw):
    metadata = {"raw": raw, "provider_name": "Acme"}
    return {"error": {"message": "Provider returned error", "code": code, "metadata": metadata}}


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, "Your credit balance is too low to access the Anthropic API."),
        (400, "You have reached your specified API usage limits."),
        (400, "Billing hard limit has been reached"),
        (400, "Insufficient Balance"),
        (400, "Your wallet is empty."),
        (400, "Your trial has ended."),
        (400, "Account balance is $0.00. Add funds to continue."),
        (400, "账户余额已用完"),
        (400, {"error": {"code": "Arrearage", "message": "Access denied."}}),
        (400, {"error": {"message": "账户余额不足"}}),
        (402, "Insufficient credits. Add more using https://openrouter.ai/settings/credits"),
        (402, {"detail": {"error": "You need positive balance to do inference."}}),
        (403, "Key limit exceeded (monthly limit)."),
        (403, {"code": 30001, "message": "Sorry, your account balance is insufficient"}),
        (403, {"code": 403, "reason": "NOT_ENOUGH_BALANCE", "message": "denied"}),
        (403, {"error": {"code": "AccountOverdueError", "message": "denied"}}),
        (403, {"error": "Your newly created team doesn't have any credits yet."}),
        (412, "Account x is suspended, possibly due to reaching the monthly spending limit."),
        (429, {"error": "Your team has either used all available credits or reached its limit."}),
        (429, {"error": {"code": "insufficient_quota", "message": "You exceeded your quota."}}),
        (429, {"error": {"type": "exceeded_current_quota_error", "message": "Suspended."}}),
        (429, [{"error": {"code": 429, "message": "Your prepayment credits are depleted."}}]),
    ],
)
def test_an_empty_account_is_known_in_each_vendors_words(status, body):
    assert type(classified(status, body)) is failures.NoBalance


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"error": "Incorrect API key provided: xa***."}, "AuthFailed"),
        (403, "Your API key was reported as leaked. Please use another.", "AuthFailed"),
        (403, "Project `p` does not have access to model `gpt-5`", "ModelDenied"),
        (403, "This model is not available in your region.", "ModelDenied"),
        (401, upstream(401, "invalid x-api-key"), "ModelDenied"),
        (402, upstream(402, '{"error": {"message": "Insufficient Balance"}}'), "ModelQuotaSpent"),
        (402, "This request requires at least $0.50 in balance for files", "ModelQuotaSpent"),
        (402, "You requested up to 32000 tokens, but can only afford 0.", "ModelQuotaSpent"),
        (429, "Rate limit exceeded: free-models-per-day. Add 10 credits.", "ModelQuotaSpent"),
        (400, 'Gateway - {"message": "Your credit balance is too low"}', "ModelQuotaSpent"),
        (400, "Settle your open invoices to go on.", "ModelQuotaSpent"),
        (429, "You exceeded your current quota, please check your billing.", "RateLimited"),
        (
            429,
            {"error": {"code": "insufficient_quota", "message": "Allocated quota exceeded."}},
            "RateLimited",
        ),
        (429, "Tokens per minute (TPM): Limit 6000, Used 5034, Requested 1443.", "RateLimited"),
        (429, "Too many tokens, please wait before trying again.", "RateLimited"),
        (429, "Too many requests. Top up your account for a higher limit.", "RateLimited"),
        (429, "You get 6 requests per minute while you have no payment method.", "RateLimited"),
        (401, "key not allowed to access model. This key can only access ['a']", "ModelDenied"),
        (401, "acme-large is not supported.", "ModelDenied"),
        (402, "Insufficient credits: estimated cost $3.20, balance $1.10", "ModelQuotaSpent"),
        (400, "Failed to download image: 402 Payment Required", "CallerFault"),
        (504, "The upstream took too long", "ProviderUnavailable"),
        (500, "Context size has been exceeded.", "PromptTooLong"),
        (402, "Prompt tokens limit exceeded: 230799 > 91442.", "PromptTooLong"),
        (400, "prompt is too long: 213462 tokens > 200000 maximum", "PromptTooLong"),
        (400, "This model's maximum prompt length is 131072 but it has 537812.", "PromptTooLong"),
        (413, "Request too large on (TPM): Limit 6000, Requested 14137", "PromptTooLong"),
        (429, "Request too large on (TPM): Limit 30000, Requested 342389.", "PromptTooLong"),
        (400, "input length and `max_tokens` exceed: 199500 + 32000 > 200000", "PromptTooLong"),
        (400, "`max_tokens` must be greater than `thinking.budget_tokens`.", "EffortUnsupported"),
        (400, "Invalid 'n': integer above maximum value. Expected a value <= 1.", "CallerFault"),
        (400, "Could not finish because max_tokens or model output limit was reached.", "RanOut"),
        (
            400,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            "LimitMisnamed",
        ),
        (400, "Unrecognized request argument supplied: max_completion_tokens", "LimitMisnamed"),
        (
            422,
            {"detail": [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]},
            "LimitMisnamed",
        ),
    ],
)
def test_an_error_is_taken_no_more_widely_than_it_applies(status, body, kind):
    assert type(classified(status, body, model="acme-large")) is getattr(failures, kind)


CONTEXT = "This model's maximum context length is 32768 tokens. "


@pytest.mark.parametrize(
    ("status", "body", "allowed"),
    [
        (402, "Use fewer max_tokens. You requested up to 32000, but can only afford 3919.", 3919),
        (413, "Request too large on tokens per minute (TPM): Limit 8000, Requested 32979,", 7021),
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 32000.", 30000),
        (400, "max_tokens is too large: 32000. It supports at most 16,384 tokens.", 16384),
        (400, "max_tokens: 32000 > 8192, the maximum allowed for claude-3-5-sonnet-2024", 8192),
        (400, "<400> InvalidParameter: Range of max_tokens should be [1, 8192]", 8192),
        (400, "`max_tokens` must be less than or equal to `16384`, under context_window", 16384),
        (400, "`max_tokens` is not valid: expected a value <= 12288, but got 32000.", 12288),
        (400, "maxOutputTokens is 32000 but its range is 1 (inclusive) to 8193 (exclusive)", 8192),
        (400, "model[m-2507] does not support max tokens > 16384", 16384),
        (400, {"error": {"message": "Param Incorrect", "param": "max_tokens at most 4096"}}, 4096),
        (400, upstream(400, '{"error": {"message": "max_tokens: 32000 > 4096"}}'), 4096),
        (400, "max_tokens must be 8192 or fewer", 8192),
        (400, "Requested tokens (32050) exceed context window of 8192", 8142),
        (400, {"error": {"code": "1210", "message": "max_tokens is out of range"}}, None),
        (400, "max_tokens is invalid", None),
        (400, "max_tokens is too large for this model", None),
        (402, "This request requires more credits, or fewer max_tokens.", None),
        (400, "Please reduce the length of the messages or completion.", None),
        (400, "input length and `max_tokens` exceed limit: 188240 + 32000 > 200000", 11760),
        (400, CONTEXT + "You requested 34000 tokens (2000 in the messages, 32000 in the", 30768),
        (400, CONTEXT + "Your request has 2000 input tokens (32000 > 32768 - 2000).", 30768),
        (400, CONTEXT + "2000 tokens from the input messages and 32000 tokens for the", 30768),
        (
            400,
            CONTEXT + "However, you requested about 34000 tokens "
            "(1500 of text input, 500 of tool input, 32000 in the output).",
            30768,
        ),
        (
            422,
            "`inputs` tokens + `max_new_tokens` must be <= 8192. "
            "Given: 100 `inputs` tokens and 32000 `max_new_tokens`",
            8092,
        ),
    ],
)
def test_a_limit_that_is_too_high_comes_with_the_one_that_would_do(status, body, allowed):
    failure = classified(status, body)
    assert (type(failure), failure.allowed) == (failures.LimitTooHigh, allowed)


@pytest.mark.parametrize(
    "message",
    [
        CONTEXT + "You requested 32000 output tokens and your prompt contains at least 769 "
        "input tokens, for a total of at least 32769 tokens.",
        CONTEXT + "You requested 32000 output tokens and your prompt contains 40000 characters "
        "(more than 9000 characters, which is the upper bound for 768 input tokens).",
        "max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=16384.",
    ],
)
def test_room_is_left_for_a_prompt_whose_length_vllm_does_not_state(message):
    failure = classified(400, {"object": "error", "message": message}, prompt="word " * 8000)
    context = 16384 if "16384" in message else 32768
    assert 1024 < failure.allowed <= context - 10_000


@pytest.mark.parametrize("status", [400, 403, 404, 422, 429, 500])
@pytest.mark.parametrize(
    "words", ["insufficient_quota", "Credit balance is too low", "API_KEY_INVALID"]
)
def test_words_that_an_error_repeats_from_its_request_say_nothing_of_the_account(status, words):
    error = {"message": f"no such thing: {words}", "param": words}
    assert classified(status, {"error": error}, prompt=words).scope != "provider"


def test_nor_do_words_that_the_model_wrote():
    error = {"message": "no tool 'out of credits'", "failed_generation": "insufficient balance"}
    assert classified(400, {"error": error}).scope != "provider"


@pytest.mark.parametrize(
    "raw",
    [
        '{"error": {"message": "at most 1 image"}}',
        {"message": "at most 1 image"},
        "at most 1 image",
    ],
)
def test_an_aggregators_error_shows_the_cause_that_its_host_gave(raw):
    shown = str(classified(400, upstream(400, raw)))
    assert shown == "HTTP 400: Provider returned error: Acme: at most 1 image"


def test_a_wait_that_only_the_message_gives_is_read():
    assert classified(429, "Rate limit reached. Please try again in 4.77s.").retry_after == 4.77


WORDS = st.lists(
    st.sampled_from(
        ["max_tokens", "context length is", "can only afford", "limit", "requested", ">"]
    )
    | st.integers().map(str)
    | st.text(st.characters(), max_size=5)
).map(" ".join)


@given(
    st.sampled_from([400, 402, 429, 500]), JSON | WORDS | JSON.map(lambda raw: upstream(400, raw))
)
def test_any_error_is_a_declared_failure(status, body):
    failure = classified(status, body)
    assert not isinstance(failure, ErrorReply)
    assert (getattr(failure, "allowed", None) or 1) > 0
