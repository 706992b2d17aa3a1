"""Pass a caller's own chat request to a provider, and a standard reply's bytes back unchanged."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from pydantic_core import to_json

from modelyard.base.validation import Json
from modelyard.domain.messages import Completion, Message
from modelyard.domain.rungs import Rung
from modelyard.providers import failures
from modelyard.providers.http import Endpoint, ModelResponse, check_reply_size, read_body
from modelyard.providers.openai_codec import decode_text_messages, encode_reply
from modelyard.providers.openai_dialects import StreamStandardizer
from modelyard.providers.openai_replies import ResponseParser
from modelyard.providers.openai_size import most_input_tokens
from modelyard.providers.sse import EventSplitter, as_event

# Given the rung that is answering, and some whole events of its stream.
StreamSink = Callable[[str, bytes], Awaitable[None]]

STALLED = "the caller did not read its stream in time"
# How long in all a stream may wait for its caller. It may hold a breaker's one probe meanwhile, or
# one of a provider's few slots.
_STALL_S = 60.0
_STALL_WITH_A_SLOT_S = 5.0
_USAGE_WAIT_S = 2.0


class Passthrough:
    """One caller's request and its reply, which is streamed to `sink` or else left in `reply`.

    `size` is the request's length in bytes, as JSON.
    """

    def __init__(self, body: Json, size: int, sink: StreamSink | None) -> None:
        self.body = body
        self.most_input_tokens = most_input_tokens(body, size)
        self.streams = sink is not None
        self.reply = b""
        # Once the caller has had content, no other attempt may follow.
        self.has_begun = False
        self.is_waiting_for_caller = False
        self._sink = sink
        self._wants_usage = bool(sink and (body.get("stream_options") or {}).get("include_usage"))

    @property
    def copies(self) -> int:
        return self.body.get("n") or 1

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
        self,
        endpoint: Endpoint,
        rung: Rung,
        parser: ResponseParser,
        response: ModelResponse,
    ) -> Completion:
        """Check a provider's response, and pass it to the caller."""
        if parser.streamed and self.streams:
            await self._pass_stream(endpoint, str(rung), parser, response)
            return parser.finish()
        if parser.streamed:
            raise failures.BrokenReply("it streamed a reply that was asked for whole")
        body = await read_body(response)
        completion = parser.parse_whole(body)
        await self._pass_whole(rung, endpoint.redact(parser.corrected or body))
        return completion

    async def _pass_stream(
        self,
        endpoint: Endpoint,
        rung: str,
        parser: ResponseParser,
        response: ModelResponse,
    ) -> None:
        """Pass events on, from the first content: until then another rung can take over."""
        events = _EventReader(response)
        unsent: list[bytes] = []
        may_wait_s = _STALL_WITH_A_SLOT_S if endpoint.provider.max_concurrency else _STALL_S
        try:
            while not events.is_over:
                for event in await events.read():
                    kind = parser.parse_event(event)
                    if kind == "part" or (kind == "usage" and self._wants_usage):
                        unsent.append(b"data: " + parser.corrected if parser.corrected else event)
                if unsent and parser.has_content:
                    delivery = self.deliver(rung, endpoint.redact(b"\n\n".join([*unsent, b""])))
                    may_wait_s -= await _seconds_for(delivery, may_wait_s)
                    unsent.clear()
        except asyncio.CancelledError:
            # Many clients leave at the last token, a moment before the usage arrives.
            if parser.is_finished:
                await _read_on_for_usage(events, parser)
            raise

    async def _pass_whole(self, rung: Rung, reply: bytes) -> None:
        """Pass a whole reply on, as a stream of one chunk if the caller asked for a stream."""
        if not self.streams:
            self.reply = reply
            return
        chunk = json.loads(reply)
        usage = chunk.pop("usage", None)
        for choice in chunk["choices"]:
            choice["finish_reason"] = choice.get("finish_reason") or "stop"
        StreamStandardizer().standardize(chunk)
        events = as_event(chunk)
        if usage and self._wants_usage:
            events += as_event(chunk | {"choices": [], "usage": usage})
        await self.deliver(str(rung), events)


class _EventReader:
    """Reads a response's events as they arrive, within the size limit of a reply."""

    def __init__(self, response: ModelResponse) -> None:
        self.is_over = False
        self._content = response.content
        self._splitter = EventSplitter()
        self._size = 0

    async def read(self) -> list[bytes]:
        chunk = await self._content.readany()
        self._size += len(chunk)
        check_reply_size(self._size)
        self.is_over = self._content.at_eof()
        return self._splitter.feed(chunk + b"\n\n" if self.is_over else chunk)


async def _seconds_for(delivery: Awaitable[None], limit_s: float) -> float:
    """Wait at most `limit_s` for the caller to take a delivery, and return how long it took."""
    began_at = time.monotonic()
    try:
        async with asyncio.timeout(limit_s):
            await delivery
    except TimeoutError:
        raise failures.OutOfTime(STALLED) from None
    return time.monotonic() - began_at


async def _read_on_for_usage(events: _EventReader, parser: ResponseParser) -> None:
    with suppress(TimeoutError, aiohttp.ClientError, failures.ProviderFailure):
        async with asyncio.timeout(_USAGE_WAIT_S):
            while not events.is_over:
                for event in await events.read():
                    parser.parse_event(event)
