"""Convert a Chat Completions request to Ollama's `/api/chat`, and its reply back."""

import secrets
import time
from collections.abc import Mapping
from typing import Any

from modelyard.base.text import json_or_none
from modelyard.base.validation import Json
from modelyard.providers import failures
from modelyard.providers.openai_codec import text_of

MORE_CONTEXT = "raise OLLAMA_CONTEXT_LENGTH where Ollama runs"

_SAMPLING = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
_UNCHANGED = ("model", "tools", "logprobs", "top_logprobs", "keep_alive", "think")
_THINK: frozendict[str, str | bool] = frozendict(none=False, minimal="low", xhigh="high")


def encode_request(body: Json, own_options: Any) -> Json:
    """The request, with Ollama told to drop nothing. `own_options` are from the config file."""
    options = dict(own_options or {}) | _present(body, _SAMPLING)
    if stop := body.get("stop"):
        options["stop"] = [stop] if isinstance(stop, str) else stop
    if limit := body.get("max_tokens") or body.get("max_completion_tokens"):
        options["num_predict"] = limit
    request = _present(body, _UNCHANGED) | {
        "messages": _encode_messages(body["messages"]),
        "options": options,
        "stream": bool(body.get("stream")),
        "truncate": False,  # or it drops the start of a prompt that does not fit
        "shift": False,  # or it does the same once the answer has filled the context
    }
    match body:
        case {"reasoning": {"effort": str(effort)}} | {"reasoning_effort": str(effort)}:
            request["think"] = _THINK.get(effort, effort)
    match body.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            request["format"] = schema
        case {"type": "json_object"}:
            request["format"] = "json"
    return request


class ReplyDecoder:
    """Converts one reply: a whole one, or each line of a stream in turn."""

    def __init__(self, request: Json) -> None:
        # Whether the answer stopped because the context was full, and not at its token limit.
        self.filled_context = False
        self._limit = request["options"].get("num_predict")
        self._streams = request["stream"]
        self._has_begun = False
        self._call_count = 0
        self._envelope = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion.chunk" if self._streams else "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
        }

    def decode(self, payload: bytes) -> list[Json]:
        """A completion, the chunks that one line of a stream makes, or an error."""
        match reply := json_or_none(payload):
            case {"error": str(message)} if (
                "context length" in message or "context size" in message
            ):
                return [{"error": f"{message}; {MORE_CONTEXT}"}]
            case {"error": error}:
                return [{"error": error}]
            case {"message": dict(), "done": bool()} if self._streams:
                return self._chunks(reply)
            case {"message": dict(), "done": True}:
                choice = self._choice(reply, "message")
                return [self._envelope | {"choices": [choice], "usage": _usage(reply)}]
            case {"message": dict()}:  # it gives up on a model that repeats one token
                raise failures.BrokenReply("Ollama stopped before the answer was finished")
            case _:
                return [{"error": payload.decode(errors="replace")}]

    def _chunks(self, reply: Json) -> list[Json]:
        chunk = self._envelope | {"choices": [self._choice(reply, "delta")]}
        usage = self._envelope | {"choices": [], "usage": _usage(reply)}
        return [chunk, usage] if reply["done"] else [chunk]

    def _choice(self, reply: Json, key: str) -> Json:
        given = reply["message"]
        message: Json = {} if self._has_begun else {"role": "assistant"}
        self._has_begun = True
        message["content"] = given.get("content") or ""
        if thoughts := given.get("thinking"):
            message["reasoning"] = thoughts
        if calls := given.get("tool_calls"):
            message["tool_calls"] = list(map(self._tool_call, calls))

        reason = (reply.get("done_reason") or "stop") if reply["done"] else None
        if reason == "length":
            self.filled_context = not self._limit or reply.get("eval_count", 0) < self._limit
        choice = {"index": 0, key: message, "finish_reason": reason}
        if logprobs := reply.get("logprobs"):
            choice["logprobs"] = {"content": logprobs}
        return choice

    def _tool_call(self, call: Json) -> Json:
        """Its arguments stay an object, since the parser corrects that for every provider."""
        self._call_count += 1
        function = _present(call.get("function") or {}, ("name", "arguments"))
        return {"index": self._call_count - 1, "id": call.get("id"), "function": function}


def _usage(reply: Json) -> Json:
    read, written = reply.get("prompt_eval_count", 0), reply.get("eval_count", 0)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _encode_messages(messages: list[Json]) -> list[Json]:
    encoded = []
    tool_names: dict[str, str] = {}
    for message in messages:
        role = "system" if message["role"] == "developer" else message["role"]
        fields: Json = {"role": role, "content": text_of(message)}
        if isinstance(parts := message.get("content"), list):
            fields["images"] = list(filter(None, map(_encode_media, parts)))
        if thoughts := message.get("reasoning") or message.get("reasoning_content"):
            fields["thinking"] = thoughts
        if calls := message.get("tool_calls"):
            fields["tool_calls"] = list(map(_encode_tool_call, calls))
            tool_names |= {call["id"]: call["function"]["name"] for call in fields["tool_calls"]}
        if role == "tool":
            fields["tool_call_id"] = call_id = str(message.get("tool_call_id") or "")
            fields["tool_name"] = message.get("name") or tool_names.get(call_id, "")
        encoded.append(fields)
    return encoded


def _encode_media(part: Any) -> str | None:
    """A content part's image or sound in Base64, or None for text."""
    match part:
        case {"type": "text"}:
            return None
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            header, _, data = url.partition(",")
            if header.startswith("data:") and header.endswith(";base64"):
                return data
            raise failures.CallerFault("Ollama takes an image only as a Base64 `data:` URL")
        case {"type": "input_audio", "input_audio": {"data": str(data)}}:
            return data
        case _:
            raise failures.CallerFault("Ollama takes only text, images and sound in a message")


def _encode_tool_call(call: Any) -> Json:
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = function.get("arguments") or {}
            parsed = json_or_none(arguments) if isinstance(arguments, str) else arguments
            if isinstance(parsed, dict):
                call_id = str(call.get("id") or "")
                return {"id": call_id, "function": {"name": name, "arguments": parsed}}
    raise failures.CallerFault("Ollama takes a tool call only with a JSON object as its arguments")


def _present(fields: Mapping[str, Any], names: tuple[str, ...]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
