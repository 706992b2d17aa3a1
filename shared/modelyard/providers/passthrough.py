"""A caller's own chat request, passed to a rung, and its reply passed back as the bytes came."""

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

import aiohttp
from pydantic_core import to_json

from modelyard.domain.messages import Completion, Message, Prompt
from modelyard.domain.rungs import Effort, Rung
from modelyard.providers import failures
from modelyard.providers.http import Endpoint
from modelyard.providers.openai_chat import OpenAIChat, check_reply_size, read_body
from modelyard.providers.openai_replies import ResponseParser

# Told the rung that is answering, and some whole events of its stream.
StreamSink = Callable[[str, bytes], Awaitable[None]]

# Its bytes say nothing of an image's tokens. This is above what providers count for one.
_TOKENS_PER_IMAGE = 6000


class Passthrough:
    """With a sink the reply is streamed to it. Otherwise it is left in `reply`."""

    def __init__(self, body: dict[str, Any], sink: StreamSink | None) -> None:
        self.reply = b""
        # Once the caller has had content, no other attempt may follow.
        self.has_begun = False
        self.body, self.streams, self._sink = body, sink is not None, sink
        self._awaits_reader = False
        self._parser: ResponseParser | None = None
        self._wants_usage = bool(sink and (body.get("stream_options") or {}).get("include_usage"))

    @property
    def generated(self) -> str:
        return self._parser.generated if self._parser else ""

    def byte_count(self) -> int:
        """No fewer than the request's tokens."""
        images = [part for part in parts_of(self.body) if part.get("type") == "image_url"]
        return len(to_json(self.body)) + sum(_TOKENS_PER_IMAGE - len(to_json(i)) for i in images)

    def as_prompt(self) -> Prompt:
        """The conversation as text, for an agent CLI."""
        system, turns = [], []
        for message in self.body["messages"]:
            if message["role"] in ("system", "developer"):
                system.append(text_of(message))
            else:
                role = "user" if message["role"] == "user" else "assistant"
                turns.append(Message.model_validate({"role": role, "content": text_of(message)}))
        return Prompt(turns[-1].content, "\n\n".join(system), history=tuple(turns[:-1]))

    def send(
        self, chat: OpenAIChat, endpoint: Endpoint, rung: Rung, effort: Effort | None
    ) -> Awaitable[Completion]:
        body, self._parser = self.body, None
        read = partial(self._read, endpoint, rung)
        if not self.streams:
            return chat.attempt(endpoint, rung.model, body, effort, read)
        # Without this a stream has no usage to book.
        options = (body.get("stream_options") or {}) | {"include_usage": True}
        body = body | {"stream_options": options}
        return self._at_the_readers_pace(chat.attempt(endpoint, rung.model, body, effort, read))

    async def deliver(self, rung: str, events: bytes) -> None:
        if self._sink:
            self.has_begun = self._awaits_reader = True
            await self._sink(rung, events)
            self._awaits_reader = False

    async def take_text(self, rung: Rung, completion: Completion) -> None:
        """Give an agent CLI's answer the shape of a provider's."""
        message = {"role": "assistant", "content": completion.text}
        reply: dict[str, Any] = {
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
        await self._take_whole(rung, to_json(reply))

    async def _at_the_readers_pace(self, attempt: Awaitable[Completion]) -> Completion:
        """A caller who stops reading must not open the provider's breaker for everybody."""
        try:
            return await attempt
        except failures.TimedOut:
            if self._awaits_reader:
                raise failures.OutOfTime("the caller did not read its stream in time") from None
            raise

    async def _read(
        self, endpoint: Endpoint, rung: Rung, response: aiohttp.ClientResponse
    ) -> Completion:
        codes = endpoint.provider.error_codes
        parser = self._parser = ResponseParser(
            response.status, response.headers, codes, text_only=False
        )
        if parser.streamed and self.streams:
            await self._pass_stream_on(endpoint, str(rung), parser, response)
            completion = parser.finish()
            endpoint.check_prompt_was_read(self._text_size, completion)
            return completion
        if parser.streamed:
            raise failures.BrokenReply("it streamed a reply that was asked for whole")
        completion = parser.whole(body := await read_body(response))
        endpoint.check_prompt_was_read(self._text_size, completion)
        await self._take_whole(rung, endpoint.redact(body))
        return completion

    async def _pass_stream_on(
        self,
        endpoint: Endpoint,
        rung: str,
        parser: ResponseParser,
        response: aiohttp.ClientResponse,
    ) -> None:
        """Events are held until there is content, so that another rung can still take over."""
        held: list[bytes] = []
        size, is_over = 0, False
        while not is_over:
            chunk = await response.content.readany()
            check_reply_size(size := size + len(chunk))
            is_over = response.content.at_eof()
            for event in parser.events_in(chunk + b"\n\n" if is_over else chunk):
                kind = parser.take_event(event)
                if kind == "part" or (kind == "usage" and self._wants_usage):
                    held.append(event)
            if held and parser.has_content:
                await self.deliver(rung, endpoint.redact(b"\n\n".join([*held, b""])))
                held.clear()

    async def _take_whole(self, rung: Rung, reply: bytes) -> None:
        if not self.streams:
            self.reply = reply
            return
        chunk = json.loads(reply) | {"object": "chat.completion.chunk"}
        usage = chunk.pop("usage", None)
        for choice in chunk["choices"]:
            choice["delta"] = choice.pop("message", None) or {}
            for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = index
        last = [chunk | {"choices": [], "usage": usage}] if usage and self._wants_usage else []
        await self.deliver(str(rung), b"".join(map(as_event, [chunk, *last])))

    def _text_size(self) -> int:
        return sum(len(text_of(message)) for message in self.body["messages"])


def as_event(value: object) -> bytes:
    return b"data: %b\n\n" % json.dumps(value).encode()


def parts_of(body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for message in body["messages"]:
        if isinstance(content := message.get("content"), list):
            yield from (part for part in content if isinstance(part, dict))


def text_of(message: dict[str, Any]) -> str:
    if isinstance(content := message.get("content"), list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""
