"""Call Ollama by its own protocol.

Its OpenAI route drops the start of whatever does not fit the context, answers from the rest, and
does not say so. Only `/api/chat` can be told not to.
"""

import json
import time
from typing import override

from modelyard.base.text import json_or_none
from modelyard.base.validation import Json
from modelyard.domain.messages import Completion, TokenUsage
from modelyard.providers import failures
from modelyard.providers.base import ProgressSink
from modelyard.providers.http import (
    Endpoint,
    HttpTransport,
    ModelResponse,
    ResponseReader,
    check_reply_size,
    read_body,
)
from modelyard.providers.ollama_codec import MORE_CONTEXT, ReplyDecoder, encode_request
from modelyard.providers.openai_chat import OpenAIChatAdapter
from modelyard.providers.sse import as_event

# Another server may be started at the same address.
_REMEMBERED_S = 60.0


def may_be_ollama(endpoint: Endpoint) -> bool:
    """Whether an endpoint is at Ollama's path, and is no vendor whose prices are listed."""
    provider = endpoint.provider
    is_vendor = (provider.price_list or provider.priced_like) and not provider.self_hosted
    return endpoint.base_url.endswith("/v1") and not is_vendor


class OllamaFinder:
    """Asks each server whether it is Ollama, and remembers the answer for a while."""

    def __init__(self, transport: HttpTransport) -> None:
        self._transport = transport
        self._known: dict[str, tuple[bool, float]] = {}

    async def is_ollama(self, server: Endpoint, deadline_s: float) -> bool:
        found, until = self._known.get(server.base_url, (None, 0.0))
        if time.monotonic() >= until:
            found = await self._transport.fetch(server, "/api/tags", deadline_s, _lists_like_ollama)
            if found is not None:
                self._known[server.base_url] = (found, time.monotonic() + _REMEMBERED_S)
        return bool(found)


async def _lists_like_ollama(response: ModelResponse) -> bool | None:
    """None if the server, or a proxy before it, is in no state to tell."""
    if response.status == 429 or response.status >= 500:
        return None
    listing = json_or_none(await read_body(response))
    # llama.cpp answers at this path too, with OpenAI's `data` beside `models`.
    return isinstance(listing, dict) and listing.keys() == {"models"}


class MaybeOllamaAdapter(OpenAIChatAdapter):
    """Calls an endpoint that `may_be_ollama`: at `/api/chat` if it is, and otherwise as usual."""

    def __init__(
        self, transport: HttpTransport, endpoint: Endpoint, deadline_s: float, finder: OllamaFinder
    ) -> None:
        super().__init__(transport, endpoint, deadline_s)
        self._finder = finder
        self._server = Endpoint(
            endpoint.provider, endpoint.base_url.removesuffix("/v1"), endpoint.key
        )

    @override
    async def _send(
        self, body: Json, read: ResponseReader[Completion], sink: ProgressSink, *, is_chat: bool
    ) -> Completion:
        if not await self._finder.is_ollama(self._server, self._deadline_s):
            return await super()._send(body, read, sink, is_chat=is_chat)
        request = encode_request(body, self._server.provider.body.get("options"))
        decoder = ReplyDecoder(request)

        async def read_converted(response: ModelResponse) -> Completion:
            streams = request["stream"] and response.status == 200
            try:
                completion = await read(_ConvertedResponse(response, decoder, streams=streams))
            except failures.RanOut as failure:
                raise (
                    _context_is_full(failure.usage) if decoder.filled_context else failure
                ) from None
            # A chat's caller may have had the text already, and is given the finish reason.
            if decoder.filled_context and not is_chat:
                raise _context_is_full(completion.usage)
            return completion

        return await self._transport.post(
            self._server, "/api/chat", request, read_converted, self._deadline_s, sink.note_sent
        )


def _context_is_full(usage: TokenUsage | None) -> failures.PromptTooLong:
    """A higher token limit would not help, but a shorter prompt or another model may."""
    message = f"the prompt and the answer do not both fit in the context; {MORE_CONTEXT}"
    return failures.PromptTooLong(message, usage=usage)


class _ConvertedResponse:
    """Ollama's response, read as if it were a chat completion or a stream of one."""

    def __init__(self, response: ModelResponse, decoder: ReplyDecoder, *, streams: bool) -> None:
        self.status = response.status
        self.headers = {"content-type": "text/event-stream" if streams else "application/json"}
        if retry_after := response.headers.get("retry-after"):
            self.headers["retry-after"] = retry_after
        self.content = self
        self._response = response
        self._decoder = decoder
        self._streams = streams
        self._unread = b""

    def at_eof(self) -> bool:
        return self._response.content.at_eof()

    async def readany(self) -> bytes:
        if not self._streams:
            (reply,) = self._decoder.decode(await read_body(self._response))
            return json.dumps(reply).encode()
        self._unread += await self._response.content.readany()
        check_reply_size(len(self._unread))
        *lines, self._unread = (self._unread + b"\n" if self.at_eof() else self._unread).split(
            b"\n"
        )
        chunks = [*self._decoder.decode(line) for line in lines if line.strip()]
        return b"".join(map(as_event, chunks))
