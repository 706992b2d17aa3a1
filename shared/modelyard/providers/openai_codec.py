"""Convert between typed messages and OpenAI's Chat Completions requests and replies."""

import secrets
import time
from collections.abc import Iterable, Iterator

from modelyard.base.validation import Json
from modelyard.domain.messages import (
    Completion,
    ImagePart,
    Message,
    MessageRole,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    ToolSpec,
)
from modelyard.domain.rungs import Rung


def encode_messages(messages: Iterable[Message]) -> list[Json]:
    return [*_encode_message(message) for message in messages]


def encode_tool(tool: ToolSpec) -> Json:
    return {"type": "function", "function": tool.model_dump()}


def encode_reply(rung: Rung, completion: Completion) -> Json:
    """A whole chat completion that holds the completion's text."""
    message = {"role": "assistant", "content": completion.text}
    reply: Json = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": str(rung),
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
    }
    if usage := completion.usage:
        reply["usage"] = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }
    return reply


def decode_text_messages(body: Json) -> list[Message]:
    """The text of a request's conversation. Routing sends tools and images only where they fit."""
    roles: dict[str, MessageRole] = {"system": "system", "developer": "system", "user": "user"}
    return [
        Message.of_text(roles.get(message["role"], "assistant"), text_of(message))
        for message in body["messages"]
    ]


def parts_of(body: Json) -> Iterator[Json]:
    """The content parts of a request's messages. Plain string content has none."""
    for message in body["messages"]:
        if isinstance(content := message.get("content"), list):
            yield from (part for part in content if isinstance(part, dict))


def text_of(message: Json) -> str:
    """The text of one of a request's messages."""
    if isinstance(content := message.get("content"), list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def _encode_message(message: Message) -> list[Json]:
    """One message in OpenAI's form. Tool results become messages of their own, ahead of it."""
    results: list[Json] = []
    content: list[Json] = []
    fields: Json = {}
    for part in message.parts:
        match part:
            case TextPart():
                content.append({"type": "text", "text": part.text})
            case ImagePart():
                content.append({"type": "image_url", "image_url": {"url": part.url}})
            case ToolCallPart():
                function = {"name": part.name, "arguments": part.arguments}
                call = {"id": part.id, "type": "function", "function": function}
                fields.setdefault("tool_calls", []).append(call)
            case ToolResultPart():
                results.append(
                    {"role": "tool", "tool_call_id": part.call_id, "content": part.content}
                )
            case ReasoningPart() if part.state is not None:
                fields["reasoning_details"] = part.state

    if not (content or fields):
        return results
    # Not every server takes a list, so it is used only where a string will not do.
    has_image = any(isinstance(part, ImagePart) for part in message.parts)
    encoded = {"role": message.role, "content": content if has_image else message.text}
    return [*results, encoded | fields]
