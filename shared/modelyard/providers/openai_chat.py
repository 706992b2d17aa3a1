"""The adapter for every provider that speaks OpenAI's Chat Completions protocol."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import override

from modelyard.base.validation import Json
from modelyard.domain.messages import Completion, Message
from modelyard.providers import failures
from modelyard.providers.base import ModelAdapter, ModelRequest, ProgressSink
from modelyard.providers.http import (
    Endpoint,
    HttpTransport,
    ModelResponse,
    ResponseReader,
    read_body,
)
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
        read = partial(self._read, request, sink)
        return await self._send(self._whole_body(body, request, sink), read, sink, is_chat=False)

    @override
    async def forward(
        self, passthrough: Passthrough, request: ModelRequest, sink: ProgressSink
    ) -> Completion:
        def read(response: ModelResponse) -> Awaitable[Completion]:
            parser = self._parser_for(response, sink, passthrough.text_messages, text_only=False)
            return passthrough.read_reply(self._endpoint, request.rung, parser, response)

        body = self._whole_body(passthrough.upstream_body(), request, sink)
        try:
            return await self._send(body, read, sink, is_chat=True)
        except failures.TimedOut:
            # A caller who stops reading must not open the provider's breaker for everybody.
            if passthrough.is_waiting_for_caller:
                raise failures.OutOfTime(STALLED) from None
            raise

    def _send(
        self, body: Json, read: ResponseReader[Completion], sink: ProgressSink, *, is_chat: bool
    ) -> Awaitable[Completion]:
        """Post a request. `is_chat` says that its reply is passed on to a caller as it is read."""
        return self._transport.post(
            self._endpoint, "/chat/completions", body, read, self._deadline_s, sink.note_sent
        )

    def _whole_body(self, body: Json, request: ModelRequest, sink: ProgressSink) -> Json:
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
        sink.may_have_arrived = False
        return whole_body

    def _parser_for(
        self,
        response: ModelResponse,
        sink: ProgressSink,
        prompt: Callable[[], Sequence[Message]],
        *,
        text_only: bool,
    ) -> ResponseParser:
        error_codes = self._endpoint.provider.error_codes
        parser = ResponseParser(
            response.status, response.headers, error_codes, text_only=text_only, prompt=prompt
        )
        sink.reply = parser
        sink.gateway_timed_out = response.status in _GATEWAY_TIMEOUTS
        sink.was_accepted = response.status == 200 or sink.gateway_timed_out
        # A web page comes from a wrong address, or from a network that wants a login.
        if response.status == 200 and "text/html" in response.headers.get("content-type", ""):
            sink.may_have_arrived = False
        return parser

    async def _read(
        self, request: ModelRequest, sink: ProgressSink, response: ModelResponse
    ) -> Completion:
        parser = self._parser_for(
            response, sink, lambda: request.messages, text_only=not request.tools
        )
        completion = parser.parse_whole(await read_body(response))
        return completion.with_text(self._endpoint.redact(completion.text))
