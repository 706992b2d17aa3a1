"""The adapter for every provider that speaks OpenAI's Chat Completions protocol."""

from collections.abc import Awaitable
from functools import partial
from typing import override

import aiohttp

from modelyard.base.validation import Json
from modelyard.domain.messages import Completion, text_bytes
from modelyard.providers import failures
from modelyard.providers.base import ModelAdapter, ModelRequest, ProgressSink
from modelyard.providers.http import Endpoint, HttpTransport, ResponseReader, read_body
from modelyard.providers.openai_codec import encode_messages, encode_tool
from modelyard.providers.openai_replies import ResponseParser
from modelyard.providers.passthrough import STALLED, Passthrough

_NO_FIELDS: frozendict[str, object] = frozendict()
_STREAMING = frozendict({"stream": True, "stream_options": {"include_usage": True}})
_OTHER_LIMIT_FIELD = frozendict(
    max_tokens="max_completion_tokens", max_completion_tokens="max_tokens"
)
# A server in front of the model answers with these when the model is slow, not when it is down.
_GATEWAY_TIMEOUTS = (408, 504, 524)


class OpenAIChatAdapter(ModelAdapter):
    """Calls one endpoint's `/chat/completions`."""

    def __init__(self, transport: HttpTransport, endpoint: Endpoint, deadline_s: float) -> None:
        self._transport = transport
        self._endpoint = endpoint
        self._deadline_s = deadline_s

    @override
    async def complete(self, request: ModelRequest, sink: ProgressSink) -> Completion:
        body: Json = {"messages": encode_messages(request.messages)}
        if request.tools:
            body["tools"] = list(map(encode_tool, request.tools))
        if self._endpoint.provider.stream:
            body |= _STREAMING
        return await self._post(body, request, sink, partial(self._read, request, sink))

    @override
    async def forward(
        self, passthrough: Passthrough, request: ModelRequest, sink: ProgressSink
    ) -> Completion:
        def read(response: aiohttp.ClientResponse) -> Awaitable[Completion]:
            parser = self._parser_for(response, sink, text_only=False)
            return passthrough.read_reply(self._endpoint, request.rung, parser, response)

        try:
            return await self._post(passthrough.upstream_body(), request, sink, read)
        except failures.TimedOut:
            # A caller who stops reading must not open the provider's breaker for everybody.
            if passthrough.is_waiting_for_caller:
                raise failures.OutOfTime(STALLED) from None
            raise

    def _post(
        self,
        body: Json,
        request: ModelRequest,
        sink: ProgressSink,
        read: ResponseReader[Completion],
    ) -> Awaitable[Completion]:
        provider, effort = self._endpoint.provider, request.effort
        effort_fields = provider.effort.get(effort, _NO_FIELDS) if effort else _NO_FIELDS
        whole_body = {**provider.body, **effort_fields, **body, "model": request.rung.model}
        if request.max_tokens:
            name: str = provider.limit_field
            if request.renames_limit:
                name = _OTHER_LIMIT_FIELD[name]
            whole_body.pop(_OTHER_LIMIT_FIELD[name], None)
            whole_body[name] = request.max_tokens
        sink.asks_for_stream = bool(whole_body.get("stream"))
        return self._transport.post(
            self._endpoint, "/chat/completions", whole_body, read, self._deadline_s
        )

    def _parser_for(
        self, response: aiohttp.ClientResponse, sink: ProgressSink, *, text_only: bool
    ) -> ResponseParser:
        error_codes = self._endpoint.provider.error_codes
        parser = ResponseParser(response.status, response.headers, error_codes, text_only=text_only)
        sink.reply = parser
        sink.was_accepted = response.status == 200 or response.status in _GATEWAY_TIMEOUTS
        return parser

    async def _read(
        self, request: ModelRequest, sink: ProgressSink, response: aiohttp.ClientResponse
    ) -> Completion:
        endpoint = self._endpoint
        parser = self._parser_for(response, sink, text_only=not request.tools)
        completion = parser.parse_whole(await read_body(response))
        endpoint.check_prompt_was_read(partial(text_bytes, request.messages), completion)
        return completion.with_text(endpoint.redact(completion.text))
