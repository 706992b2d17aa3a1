"""The official client's stream helper gets the standard form, whatever a provider's dialect."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from modelyard.providers.openai_dialects import StreamStandardizer
from tests.support.provider import reply, stream

ASKED = {"model": "deepseek", "messages": [{"role": "user", "content": "Weather?"}]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
OSLO, ROME = '{"city": "Oslo"}', '{"city": "Rome"}'
BOTH = [("weather", OSLO), ("weather", ROME)]
SIGNATURE = {"google": {"thought_signature": "abc"}}


def chunk(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    head = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return head | {"choices": [choice]}


def part(arguments, name=None, **fields):
    return {"function": {"arguments": arguments} | ({"name": name} if name else {})} | fields


def head(arguments="", name="weather", **fields):
    return part(arguments, name, **{"type": "function"} | fields)


DIALECTS = {
    "no index": [head(OSLO[:5], id="a"), part(OSLO[5:]), head(id="b"), part(ROME)],
    "a null index": [head(OSLO, id="a", index=None), head(ROME, id="b", index=None)],
    "one index for all": [head(id="a", index=0), part(OSLO, index=0), head(ROME, id="b", index=0)],
    "counted from 1": [head(OSLO, id="a", index=1), head(id="b", index=2), part(ROME, index=2)],
    "no id or type": [part(OSLO, "weather", index=0), part(ROME, "weather", index=1)],
    "only a name": [head(OSLO, id=""), head(ROME, id="")],
    "one id for all": [head(OSLO, id="a", index=0), head(ROME, id="a", index=1)],
    "objects": [head(json.loads(OSLO), id="a", index=0), head(json.loads(ROME), id="b", index=1)],
    "id and name repeated": [
        *(head(piece, id="a", index=0) for piece in ("", OSLO[:5], OSLO[5:], "")),
        head(ROME, id="b", index=1),
    ],
    "a new id each time": [
        head(OSLO[:5], id="a", index=0),
        part(OSLO[5:], id="x", index=0),
        head(ROME, id="b", index=1),
    ],
    "blank fields": [
        head(id="a", index=0),
        {"index": 0, "id": "", "type": "", "function": {"name": "", "arguments": OSLO}},
        {"index": 0, "function": None},
        head(ROME, id="b", index=1),
    ],
    "all so far each time": [
        *(head(OSLO[:end], id="a", index=0) for end in (3, 9, 99)),
        head(ROME, id="b", index=1),
    ],
    "sent twice": [head(OSLO, id="a", index=0), head(OSLO, id="a", index=1), head(ROME, id="b")],
    "{} first": [head("{}", id="a", index=0), part(OSLO, index=0), head(ROME, id="b", index=1)],
    "the name comes late": [
        {"index": 0, "id": "a"},
        part(OSLO, "weather", index=0),
        head(ROME, id="b", index=1),
    ],
}


def final_choice(client):
    with client.chat.completions.stream(**ASKED, tools=TOOLS) as events:
        return events.get_final_completion().choices[0]


def calls_of(choice):
    calls = choice.message.tool_calls
    assert (choice.message.role, choice.finish_reason) == ("assistant", "tool_calls")
    assert {call.type for call in calls} == {"function"}
    assert len({call.id for call in calls if call.id}) == len(calls)
    return [(call.function.name, call.function.arguments) for call in calls]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_tool_calls_arrive_whole_and_apart(client, provider, dialect):
    chunks = [chunk(tool_calls=[fragment]) for fragment in DIALECTS[dialect]]
    provider.on("", stream(*chunks, chunk("stop"), "data: [DONE]"))
    assert calls_of(final_choice(client)) == BOTH


@pytest.mark.parametrize("arguments", ["", None, "{}"])
def test_a_call_with_no_arguments_has_an_empty_object(client, provider, arguments):
    calls = [head(arguments, name, id=name, index=at) for at, name in enumerate(["now", "here"])]
    provider.on("", stream(chunk(tool_calls=calls), chunk("tool_use")))
    assert calls_of(final_choice(client)) == [("now", "{}"), ("here", "{}")]


def test_a_providers_own_fields_stay_with_their_call(client, provider):
    signed = [chunk(tool_calls=[each]) for each in (head(OSLO, id="a"), {"extra": SIGNATURE})]
    provider.on("", stream(*signed, chunk("STOP")))
    (call,) = final_choice(client).message.tool_calls
    assert (call.id, call.model_extra["extra"]) == ("a", SIGNATURE)


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk(role="assistant", content=text) for text in ("Sun", "ny")] + [chunk("end_turn")],
        [{"choices": [{"delta": {"content": "Sunny"}}]}, {"choices": [{"finish_reason": "stop"}]}],
        [chunk(content=[{"type": "text", "text": "Sun"}]), chunk("eos", content="ny")],
        [chunk("", content=text, annotations=[{"url": text}]) for text in ("Sun", "ny")]
        + [{"choices": [{"message": {"content": "Sunny"}, "finish_reason": "stop"}]}],
    ],
    ids=["the role repeated", "no envelope", "content in parts", "a closing message"],
)
def test_text_arrives_once_and_from_the_assistant(client, provider, chunks):
    provider.on("", stream(*chunks))
    choice = final_choice(client)
    message = choice.message
    assert (message.role, message.content, choice.finish_reason) == ("assistant", "Sunny", "stop")


def test_a_whole_reply_is_corrected_too(client, provider):
    calls = [part(json.loads(arguments), name) for name, arguments in BOTH]
    choice = {"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "stop"}
    provider.always("", reply({"choices": [choice]}))
    assert calls_of(client.chat.completions.create(**ASKED, tools=TOOLS).choices[0]) == BOTH
    assert calls_of(final_choice(client)) == BOTH


def test_a_standard_stream_is_relayed_byte_for_byte(client, provider):
    fragments = [head(id="a", index=0), head(id="b", index=1), part(OSLO, index=0)]
    chunks = [chunk(role="assistant", content=None), chunk(content="Looking ✓")]
    chunks += [chunk(tool_calls=[each]) for each in (*fragments, part(ROME, index=1))]
    events = [
        f"data: {json.dumps(each, ensure_ascii=False, separators=(' ,', ' :'))}"
        for each in (*chunks, chunk("tool_calls"))
    ]
    provider.on("", stream(*events))
    create = client.chat.completions.with_streaming_response.create
    with create(**ASKED, tools=TOOLS, stream=True) as response:
        assert response.text() == "\n\n".join([*events, "data: [DONE]", ""])


OBJECTS = st.recursive(
    st.just({}), lambda inner: st.dictionaries(st.sampled_from("a{"), inner), max_leaves=4
)


@given(st.lists(OBJECTS, min_size=1, max_size=3), st.integers(1, 9), st.booleans(), st.booleans())
def test_any_arguments_survive_however_they_are_divided(objects, size, has_index, has_id):
    fragments = []
    for number, text in enumerate(map(json.dumps, objects)):
        index = {"index": number} if has_index else {}
        fragments.append(head(**index, **({"id": f"c{number}"} if has_id else {})))
        fragments += (part(text[at : at + size], **index) for at in range(0, len(text), size))

    standardizer, state = StreamStandardizer(), ChatCompletionStreamState()
    for each in [*(chunk(tool_calls=[fragment]) for fragment in fragments), chunk("stop")]:
        standardizer.standardize(each)
        state.handle_chunk(ChatCompletionChunk.model_validate(each))
    calls = calls_of(state.get_final_completion().choices[0])
    assert [json.loads(arguments) for _, arguments in calls] == objects
