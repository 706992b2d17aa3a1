"""The model adapter turns typed message parts into a provider's request, and its reply back."""

import pytest

from modelyard.catalog.load import build_catalog
from modelyard.domain.messages import (
    ImagePart,
    Message,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    ToolSpec,
)
from modelyard.domain.rungs import Rung
from modelyard.providers import failures
from modelyard.providers.base import ModelRequest, ProgressSink
from modelyard.providers.http import Endpoint, HttpTransport
from modelyard.providers.openai_chat import OpenAIChatAdapter
from tests.support.provider import reply, stream

pytestmark = pytest.mark.anyio

READ = ToolSpec(name="read", description="Read a file.", parameters={"type": "object"})
QUESTION = Message.of_text("user", "What is in a.py?")
STATE = [{"type": "reasoning.encrypted", "data": "opaque"}]
THOUGHT = ReasoningPart(text="Look first.", state=STATE)
CALL = ToolCallPart(id="call-1", name="read", arguments='{"path": "a.py"}')
WIRE_CALL = {
    "id": "call-1",
    "type": "function",
    "function": {"name": "read", "arguments": CALL.arguments},
}
WIRE_MESSAGE = {
    "role": "assistant",
    "content": None,
    "reasoning": THOUGHT.text,
    "reasoning_details": STATE,
    "tool_calls": [WIRE_CALL],
}
WHOLE = reply({"choices": [{"message": WIRE_MESSAGE, "finish_reason": "tool_calls"}]})


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


STREAMED = stream(
    chunk(reasoning="Look "),
    chunk(reasoning="first.", reasoning_details=STATE),
    chunk(tool_calls=[{"index": 0, "id": "call-1", "function": {"name": "read"}}]),
    chunk(tool_calls=[{"index": 0, "function": {"arguments": '{"path": '}}]),
    chunk("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": '"a.py"}'}}]),
)


@pytest.fixture
async def complete(provider):
    catalog = build_catalog({})
    transport = HttpTransport(catalog.timeouts)
    endpoint = Endpoint(catalog.providers["openrouter"], f"{provider.url}/openrouter")

    def send(*messages, tools=()):
        request = ModelRequest(Rung("openrouter", "acme/large"), messages, 100, tools=tools)
        return OpenAIChatAdapter(transport, endpoint, 30).complete(request, ProgressSink(print))

    yield send
    await transport.aclose()


@pytest.mark.parametrize("response", [WHOLE, STREAMED], ids=["whole", "streamed"])
async def test_reasoning_and_tool_calls_come_back_as_parts(complete, provider, response):
    provider.on("", response)
    completion = await complete(QUESTION, tools=[READ])
    assert [part for part in completion.parts if part != TextPart(text="")] == [THOUGHT, CALL]
    assert provider.calls[0].body["tools"] == [{"type": "function", "function": READ.model_dump()}]


async def test_a_tool_call_is_no_answer_when_no_tool_was_offered(complete, provider):
    provider.on("", WHOLE)
    with pytest.raises(failures.EmptyAnswer):
        await complete(QUESTION)


async def test_each_kind_of_part_is_sent_in_the_protocols_own_form(complete, provider):
    result = ToolResultPart(call_id="call-1", content="x = 1")
    image = ImagePart(url="data:image/png;base64,AAAA")
    await complete(
        QUESTION,
        Message(role="assistant", parts=(THOUGHT, CALL)),
        Message(role="user", parts=(TextPart(text="And this?"), image, result)),
    )
    assert provider.calls[0].body["messages"] == [
        {"role": "user", "content": "What is in a.py?"},
        {"role": "assistant", "content": "", "reasoning_details": STATE, "tool_calls": [WIRE_CALL]},
        {"role": "tool", "tool_call_id": "call-1", "content": "x = 1"},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "And this?"},
                {"type": "image_url", "image_url": {"url": image.url}},
            ],
        },
    ]
