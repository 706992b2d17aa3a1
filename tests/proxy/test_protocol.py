"""The official client against a front-end that serves the call, and one that has a worker do it."""

import json

import openai
import pytest

from tests.support.deployment import key_of
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, completion, delta, error, reply, stream

HELLO = [{"role": "user", "content": "Hello"}]
FLASH, FALLBACK = "openrouter:deepseek/deepseek-v4-flash", "requesty:fireworks/deepseek-v4-flash"
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"at":1}'}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
USAGE = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}}
OPENING = {"choices": [{"delta": {"role": "assistant", "content": ""}}]}


def chat(client, **fields):
    return client.chat.completions.create(**{"model": "deepseek", "messages": HELLO} | fields)


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_what_modelyard_does_not_know_passes_both_ways_and_nothing_is_added(client, provider):
    theirs = completion("Hi") | {"vendor_field": {"score": 1.5}}
    provider.on("", reply(theirs))
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "sunny"},
    ]
    fields = {"messages": history, "seed": 2**70, "response_format": {"type": "json_object"}}
    raw = client.chat.completions.with_raw_response.create(
        model="deepseek", extra_body={"top_k": 4}, **fields
    )
    assert json.loads(raw.text) == theirs
    assert raw.headers["x-modelyard-model"] == FLASH
    assert provider.calls[0].body == fields | {"model": "deepseek/deepseek-v4-flash", "top_k": 4}


def test_auto_routes_says_why_and_never_hands_back(client, provider):
    design = [
        {"role": "user", "content": "Design a multi-region ledger architecture with failover"}
    ]
    follow_up = [
        *design,
        {"role": "assistant", "content": "Here."},
        {"role": "user", "content": "why?"},
    ]
    for messages in (design, follow_up):
        routing = chat(client, model="auto", messages=messages).model_extra["_routing"]
        assert (routing["taskType"], routing["provider"]) == ("architecture", provider.rungs[-1])
        assert routing["provider"] == "openrouter:anthropic/claude-opus-5"
    first, *_ = chat(client, model="auto", messages=design, stream=True)
    assert first.model_extra["_routing"]["features"].keys() >= {"scope"}


def test_context_and_effort_are_modelyards_own(client, provider):
    chat(client, extra_body={"context": "Notes.", "effort": "low"})
    assert provider.calls[0].body == {
        "model": "deepseek/deepseek-v4-flash",
        "messages": [{"role": "user", "content": "Notes.\n\nHello"}],
        "reasoning": {"effort": "low"},
        "max_tokens": 32_000,
    }


def test_tool_calls_are_an_answer_whole_or_streamed(client, provider):
    message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    whole = reply({"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]})
    parts = [
        CALL | {"function": {"name": "weather", "arguments": '{"at"'}},
        {"function": {"arguments": ":1}"}},
    ]
    chunks = [
        {"choices": [{"index": 0, "delta": {"tool_calls": [part | {"index": 0}]}}]}
        for part in parts
    ]
    provider.on(
        "", whole, stream(OPENING, *chunks, delta(None, "tool_calls"), "data: [DONE]"), whole
    )
    assert chat(client, tools=TOOLS).choices[0].message.tool_calls[0].model_dump() == CALL
    for _ in ("a stream", "a provider that will not stream"):
        deltas = [chunk.choices[0].delta for chunk in chat(client, tools=TOOLS, stream=True)]
        assert (
            "".join(c.function.arguments for d in deltas for c in d.tool_calls or ()) == '{"at":1}'
        )
    assert [call.body["tools"] for call in provider.calls] == [TOOLS] * 3


@pytest.mark.parametrize("wants_usage", [False, True])
def test_a_stream_arrives_as_it_is_made_and_has_usage_only_if_asked(client, provider, wants_usage):
    rest = Hold()
    provider.on("", stream(": ping", OPENING, delta("Hel"), rest, delta("lo ✓", "stop"), USAGE))
    options = {"stream_options": {"include_usage": True}} if wants_usage else {}
    chunks = chat(client, stream=True, **options)
    early = [next(chunks), next(chunks)]
    rest.release()
    late = list(chunks)
    assert (text_of(early), text_of(late)) == ("Hel", "lo ✓")
    assert [chunk.usage.total_tokens for chunk in late if chunk.usage] == [9] * wants_usage


@pytest.mark.parametrize(
    "failure",
    [
        error(500),
        stream(OPENING),
        stream(OPENING, {"error": {"message": "x"}}),
        stream(delta("", "stop")),
    ],
    ids=["status", "closed", "error event", "empty"],
)
def test_a_stream_falls_back_until_its_first_content(client, provider, failure):
    provider.on("", failure, stream(OPENING, delta("Hi", "stop")))
    chunks = list(chat(client, stream=True))
    assert (len(chunks), text_of(chunks), provider.rungs) == (2, "Hi", [FLASH, FALLBACK])


@pytest.mark.parametrize("end", [(), ({"error": {"message": f"bad {key_of('openrouter')}"}},)])
def test_after_its_first_content_a_failure_is_an_error_event(client, provider, end):
    provider.on("", stream(delta("Half"), pause := Hold(), *end))
    chunks = chat(client, stream=True)
    assert text_of([next(chunks)]) == "Half"
    pause.release()
    with pytest.raises(openai.APIError, match=FLASH) as raised:
        next(chunks)
    assert "sk-planted" not in str(raised.value.body)
    assert provider.rungs == [FLASH]


def test_a_client_that_leaves_stops_the_call_upstream(client, provider):
    provider.on("", stream(delta("Half"), Hold()), Hold())
    with chat(client, stream=True) as chunks:
        next(chunks)
    with pytest.raises(openai.APITimeoutError):
        chat(client, timeout=1.5)
    eventually(lambda: [call.aborted for call in provider.calls] == [True, True], timeout=10)


def test_images_and_tools_go_only_to_rungs_that_take_them(client, provider):
    seeing = [{"role": "user", "content": [{"type": "text", "text": "Write a bash script"}, IMAGE]}]
    with pytest.raises(openai.BadRequestError, match="known to take images"):
        chat(client, messages=seeing)
    with pytest.raises(openai.BadRequestError, match="known to take tools"):
        chat(client, model="openrouter:google/gemma3-27b", tools=TOOLS)
    provider.on("gemini", error(500))
    chat(client, model="auto", messages=seeing)
    assert all("gemini" in rung or "gpt-4.1" in rung for rung in provider.rungs)
    assert [call.body["messages"] for call in provider.calls] == [seeing] * 2


@pytest.mark.parametrize(
    ("failure", "status", "type"),
    [
        (error(500), 502, "api_error"),
        (error(401), 502, "api_error"),
        (answer(None, "length"), 502, "api_error"),
        (error(400, "temperature is too high"), 400, "invalid_request_error"),
        (error(429, headers={"Retry-After": "0"}), 429, "rate_limit_error"),
    ],
)
def test_a_spent_chain_is_an_error_that_lists_its_attempts(client, provider, failure, status, type):
    provider.always("", failure)
    with pytest.raises(openai.APIStatusError) as raised:
        chat(client)
    assert (raised.value.status_code, raised.value.type) == (status, type)
    assert [attempt["model"] for attempt in raised.value.body["attempts"]] == provider.rungs


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"model": "deepsek"}, 404, "model"),
        ({"messages": [{"role": "system", "content": "Hi"}]}, 400, "messages"),
        ({"messages": ["Hi"]}, 400, "messages"),
        ({"extra_body": {"effort": "huge"}}, 400, "effort"),
        ({"extra_body": {"local_only": "yes"}}, 400, "local_only"),
        ({"extra_body": {"local_only": True}}, 400, "model"),
        ({"extra_body": {"max_cost_usd": 1e-9}}, 402, None),
        ({"extra_body": {"max_cost_usd": 1, "models": ["vendor/dear"]}}, 400, "models"),
        ({"extra_headers": {"Authorization": "Bearer wrong"}}, 401, None),
        ({"user": "x" * 11 * 1024**2}, 413, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_are_refused_in_openais_shape(
    shared_embedded, connect, provider, fields, status, param
):
    with pytest.raises(openai.APIStatusError) as raised:
        chat(connect(shared_embedded.server), **fields)
    assert (raised.value.status_code, raised.value.param, provider.calls) == (status, param, [])
    assert raised.value.body.keys() == {"message", "type", "param", "code"}


def test_the_listed_models_can_be_asked(client, provider):
    listed = {model.id: model for model in client.models.list()}
    for name in ("auto", "glm-5.1", "gemini-pro", "copilot"):
        assert listed[name].available
        assert chat(client, model=name).choices[0].message.content
