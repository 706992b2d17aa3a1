"""Pass a caller's own chat request to a provider, and the reply's bytes back unchanged."""

import json
from collections.abc import Awaitable, Callable

import aiohttp
from pydantic_core import to_json

from modelyard.base.validation import Json
from modelyard.domain.messages import Completion, Message
from modelyard.domain.rungs import Rung
from modelyard.providers import failures
from modelyard.providers.http import Endpoint, check_reply_size, read_body
from modelyard.providers.openai_codec import decode_text_messages, encode_reply, parts_of, text_of
from modelyard.providers.openai_replies import ResponseParser
from modelyard.providers.sse import EventSplitter, as_event

# Given the rung that is answering, and some whole events of its stream.
StreamSink = Callable[[str, bytes], Awaitable[None]]

# Its bytes say nothing of an image's tokens. This is above what providers count for one.
_TOKENS_PER_IMAGE = 6000


class Passthrough:
    """One caller's request and its reply, which is streamed to `sink` or else left in `reply`."""

    def __init__(self, body: Json, sink: StreamSink | None) -> None:
        self.body = body
        self.streams = sink is not None
        self.reply = b""
        # Once the caller has had content, no other attempt may follow.
        self.has_begun = False
        self.is_waiting_for_caller = False
        self._sink = sink
        self._parser: ResponseParser | None = None
        self._wants_usage = bool(sink and (body.get("stream_options") or {}).get("include_usage"))

    @property
    def generated(self) -> str:
        """All that the provider has generated in the present attempt."""
        return self._parser.generated if self._parser else ""

    def start_attempt(self) -> None:
        self._parser = None

    def byte_count(self) -> int:
        """The request's size, which is no less than its number of tokens."""
        images = [part for part in parts_of(self.body) if part.get("type") == "image_url"]
        image_bytes = sum(len(to_json(image)) for image in images)
        return len(to_json(self.body)) - image_bytes + len(images) * _TOKENS_PER_IMAGE

    def text_messages(self) -> list[Message]:
        return decode_text_messages(self.body)

    def upstream_body(self) -> Json:
        if not self.streams:
            return self.body
        # Without this a stream has no usage to record.
        options = (self.body.get("stream_options") or {}) | {"include_usage": True}
        return self.body | {"stream_options": options}

    async def deliver(self, rung: str, events: bytes) -> None:
        """Send some whole events to a caller who streams."""
        if self._sink:
            self.has_begun = self.is_waiting_for_caller = True
            await self._sink(rung, events)
            self.is_waiting_for_caller = False

    async def reply_with(self, rung: Rung, completion: Completion) -> None:
        """Answer the caller with a completion that did not come in the caller's protocol."""
        await self._pass_whole(rung, to_json(encode_reply(rung, completion)))

    async def read_reply(
        self, endpoint: Endpoint, rung: Rung, response: aiohttp.ClientResponse
    ) -> Completion:
        """Check a provider's response, and pass it to the caller."""
        parser = self._parser = ResponseParser(
            response.status, response.headers, endpoint.provider.error_codes, text_only=False
        )
        if parser.streamed and self.streams:
            await self._pass_stream(endpoint, str(rung), parser, response)
            completion = parser.finish()
            endpoint.check_prompt_was_read(self._text_size, completion)
            return completion
        if parser.streamed:
            raise failures.BrokenReply("it streamed a reply that was asked for whole")
        body = await read_body(response)
        completion = parser.parse_whole(body)
        endpoint.check_prompt_was_read(self._text_size, completion)
        await self._pass_whole(rung, endpoint.redact(body))
        return completion

    async def _pass_stream(
        self,
        endpoint: Endpoint,
        rung: str,
        parser: ResponseParser,
        response: aiohttp.ClientResponse,
    ) -> None:
        """Pass events on, from the first content: until then another rung can take over."""
        splitter = EventSplitter()
        unsent: list[bytes] = []
        size = 0
        is_over = False
        while not is_over:
            chunk = await response.content.readany()
            size += len(chunk)
            check_reply_size(size)
            is_over = response.content.at_eof()
            for event in splitter.feed(chunk + b"\n\n" if is_over else chunk):
                kind = parser.parse_event(event)
                if kind == "part" or (kind == "usage" and self._wants_usage):
                    unsent.append(event)
            if unsent and parser.has_content:
                await self.deliver(rung, endpoint.redact(b"\n\n".join([*unsent, b""])))
                unsent.clear()

    async def _pass_whole(self, rung: Rung, reply: bytes) -> None:
        """Pass a whole reply on, as a stream of one chunk if the caller asked for a stream."""
        if not self.streams:
            self.reply = reply
            return
        chunk = json.loads(reply) | {"object": "chat.completion.chunk"}
        usage = chunk.pop("usage", None)
        for choice in chunk["choices"]:
            choice["delta"] = choice.pop("message", None) or {}
            for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = index
        events = as_event(chunk)
        if usage and self._wants_usage:
            events += as_event(chunk | {"choices": [], "usage": usage})
        await self.deliver(str(rung), events)

    def _text_size(self) -> int:
        return sum(len(text_of(message)) for message in self.body["messages"])
