"""The adapter for every provider that speaks OpenAI's Chat Completions protocol."""

from collections.abc import Awaitable
from functools import partial
from typing import override

import aiohttp

from modelyard.base.validation import Json
from modelyard.domain.messages import Completion, text_bytes
from modelyard.domain.rungs import Effort, Rung
from modelyard.providers import failures
from modelyard.providers.base import ModelAdapter, ModelRequest, ProgressSink
from modelyard.providers.http import Endpoint, HttpTransport, ResponseReader, read_body
from modelyard.providers.openai_codec import encode_messages, encode_tool
from modelyard.providers.openai_replies import ResponseParser
from modelyard.providers.passthrough import Passthrough

_NO_FIELDS: frozendict[str, object] = frozendict()
_STREAMING = frozendict({"stream": True, "stream_options": {"include_usage": True}})


class OpenAIChatAdapter(ModelAdapter):
    """Calls one endpoint's `/chat/completions`."""

    def __init__(self, transport: HttpTransport, endpoint: Endpoint) -> None:
        self._transport = transport
        self._endpoint = endpoint

    @override
    async def complete(self, request: ModelRequest, sink: ProgressSink) -> Completion:
        body: Json = {
            "messages": encode_messages(request.messages),
            "max_tokens": request.max_tokens,
        }
        if request.tools:
            body["tools"] = list(map(encode_tool, request.tools))
        if self._endpoint.provider.stream:
            body |= _STREAMING
        return await self._post(body, request.rung, request.effort, partial(self._read, request))

    @override
    async def forward(
        self, passthrough: Passthrough, rung: Rung, effort: Effort | None, sink: ProgressSink
    ) -> Completion:
        read = partial(passthrough.read_reply, self._endpoint, rung)
        try:
            return await self._post(passthrough.upstream_body(), rung, effort, read)
        except failures.TimedOut:
            # A caller who stops reading must not open the provider's breaker for everybody.
            if passthrough.is_waiting_for_caller:
                raise failures.OutOfTime("the caller did not read its stream in time") from None
            raise

    def _post(
        self, body: Json, rung: Rung, effort: Effort | None, read: ResponseReader[Completion]
    ) -> Awaitable[Completion]:
        provider = self._endpoint.provider
        effort_fields = provider.effort.get(effort, _NO_FIELDS) if effort else _NO_FIELDS
        whole_body = {**provider.body, **effort_fields, **body, "model": rung.model}
        return self._transport.post(self._endpoint, "/chat/completions", whole_body, read)

    async def _read(self, request: ModelRequest, response: aiohttp.ClientResponse) -> Completion:
        endpoint = self._endpoint
        parser = ResponseParser(
            response.status,
            response.headers,
            endpoint.provider.error_codes,
            text_only=not request.tools,
        )
        completion = parser.parse_whole(await read_body(response))
        endpoint.check_prompt_was_read(partial(text_bytes, request.messages), completion)
        return completion.with_text(endpoint.redact(completion.text))
