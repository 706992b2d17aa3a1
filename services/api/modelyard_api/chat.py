"""POST /v1/chat/completions, as plain ASGI, which spares each chat FastAPI's routing."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import structlog
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from modelyard.base.errors import ModelyardError, Unauthorized, Unavailable
from modelyard.providers.sse import as_event
from modelyard.proxy.completions import Completions
from modelyard.proxy.request import parse_chat_request
from modelyard_api.errors import openai_error

PATH = "/v1/chat/completions"
OPENAPI = {
    "post": {
        "operationId": "chat_completions",
        "summary": "Chat completions",
        "description": "OpenAI's chat protocol. Fields that are not listed pass through.",
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {
                    "schema": {
                        "type": "object",
                        "required": ["messages"],
                        "properties": {
                            "messages": {"type": "array", "items": {"type": "object"}},
                            "model": {"type": "string", "default": "auto"},
                            "stream": {"type": "boolean"},
                            "context": {"type": "string"},
                            "effort": {"type": "string"},
                            "local_only": {"type": "boolean"},
                            "max_cost_usd": {"type": "number"},
                        },
                    }
                }
            },
        },
        "responses": {"default": {"description": "A completion, a stream or an error."}},
    }
}

_JSON = (b"content-type", b"application/json")
_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
# Watching for a disconnect takes an asyncio task, which a quick call can do without.
_LISTEN_AFTER_S = 0.1
_CHECK_TOKEN_EVERY_S = 1.0

log = structlog.get_logger()


async def serve_chat(completions: Completions, scope: Scope, receive: Receive, send: Send) -> None:
    if (body := await _body(receive)) is None:
        return
    caller = scope["state"]["client"].caller
    responder = _Responder(send)
    watcher = _CallerWatcher(receive, scope["state"]["authenticate"])
    try:
        request = parse_chat_request(body)
        del body  # it may be megabytes, and the call may take minutes
        call, responder.routing = await completions.route(caller, request)
        sink = responder.stream if request.streams else None
        rung, reply = await completions.complete(caller, request, call, sink)
        if sink:
            await responder.end_stream(b"data: [DONE]\n\n")
        else:
            await responder.whole(rung, reply)
    except asyncio.CancelledError:
        if watcher.revocation:
            await responder.fail(watcher.revocation)
        elif not watcher.has_left:
            raise
    except ModelyardError as error:
        await responder.fail(error)
    except Exception:
        log.exception("chat_crashed")
        await responder.fail(ModelyardError("Modelyard failed; its log has the details"))
    finally:
        watcher.stop_listening()


async def _body(receive: Receive) -> bytes | None:
    parts = []
    while (message := await receive())["type"] == "http.request":
        parts.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(parts)
    return None


class _CallerWatcher:
    """Cancels the request's task, and so the call upstream, if its caller leaves or is revoked."""

    def __init__(self, receive: Receive, authenticate: Callable[[], Awaitable[object]]) -> None:
        self.has_left = False
        self.revocation: Unauthorized | None = None
        self._receive = receive
        self._authenticate = authenticate
        self._request = asyncio.current_task()
        self._pending: asyncio.TimerHandle | asyncio.Task[None]
        self._pending = asyncio.get_running_loop().call_later(_LISTEN_AFTER_S, self._start)

    def stop_listening(self) -> None:
        self._pending.cancel()

    def _start(self) -> None:
        self._pending = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        checking = asyncio.create_task(self._keep_checking_token())
        try:
            await self._receive()  # the body has been read, so only a disconnect is left to come
        finally:
            checking.cancel()
        self.has_left = True
        self._cancel_request()

    async def _keep_checking_token(self) -> None:
        while self.revocation is None:
            await asyncio.sleep(_CHECK_TOKEN_EVERY_S)
            try:
                with suppress(Unavailable):
                    await self._authenticate()
            except Unauthorized as revocation:
                self.revocation = revocation
        self._cancel_request()

    def _cancel_request(self) -> None:
        if self._request:
            self._request.cancel()


class _Responder:
    """Writes a chat's HTTP response: a whole body, an event stream or an error."""

    def __init__(self, send: Send) -> None:
        self.routing: dict[str, Any] | None = None
        self._send = send
        self._is_streaming = False

    async def whole(self, rung: str, body: bytes) -> None:
        if self.routing:
            body = self._with_routing(rung, body)
        await self._respond(200, [_JSON, _model_header(rung)], body)

    async def stream(self, rung: str, events: bytes) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            headers = [*_STREAM, _model_header(rung)]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            if self.routing:
                events = self._with_routing(rung, events)
        await self._send({"type": "http.response.body", "body": events, "more_body": True})

    async def end_stream(self, event: bytes) -> None:
        await self._send({"type": "http.response.body", "body": event})

    async def fail(self, error: ModelyardError) -> None:
        status, body = openai_error(error)
        if self._is_streaming:
            await self.end_stream(as_event(body))
        else:
            await self._respond(status, [_JSON], json.dumps(body).encode())

    async def _respond(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        headers.append((b"content-length", b"%d" % len(body)))
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    def _with_routing(self, rung: str, text: bytes) -> bytes:
        """Add `_routing` as the first field of the JSON object in `text`, which has others."""
        routing = to_json({**(self.routing or {}), "provider": rung})
        return text.replace(b"{", b'{"_routing":%b,' % routing, 1)


@lru_cache(maxsize=256)
def _model_header(rung: str) -> tuple[bytes, bytes]:
    return b"x-modelyard-model", quote(rung, safe=":/@").encode()
