"""The auth middleware, which checks each request's Host, Origin, token and size, MCP's too."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache, partial
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from modelyard.base.errors import Forbidden, ModelyardError, Unauthorized
from modelyard.base.validation import check_size, short_repr
from modelyard.clients.local import LocalClient
from modelyard.operations.context import OperationContext
from modelyard_api import chat
from modelyard_api.errors import error_response, openai_error

Headers = dict[bytes, bytes]

OPEN_PATHS = ("/health", "/ready")
LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class AuthMiddleware:
    """Authenticates a request, and puts a client that acts as its caller in its state.

    The state also has `authenticate`, with which a long request checks its token again.
    """

    app: ASGIApp
    context: OperationContext
    admin_token: str
    # None lets any name through: a server that listens to the network cannot know its own.
    hosts: Collection[str] | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in OPEN_PATHS:
            headers: Headers = dict(scope["headers"])
            try:
                self._check_host_and_origin(headers)
                users = self.context.users
                authenticate = partial(users.authenticate, _token(headers), self.admin_token)
                caller = await authenticate()
                if b"transfer-encoding" in headers:
                    receive = await _read_within_limit(Request(scope, receive))
                check_size(int(headers.get(b"content-length", 0)), "the request's body")
            except ModelyardError as error:
                return await _refusal(scope["path"], error)(scope, receive, send)
            except ClientDisconnect:
                return None
            client = LocalClient(self.context, caller)
            scope.setdefault("state", {}).update(client=client, authenticate=authenticate)
        return await self.app(scope, receive, send)

    def _check_host_and_origin(self, headers: Headers) -> None:
        """Refuse other sites' pages, including those that rebind their name to this address."""
        host = _header(headers, b"host").lower()
        if self.hosts is not None and _hostname(f"//{host}") not in self.hosts:
            raise Forbidden(
                f"this server does not answer to the name {short_repr(host)}; "
                "add it to allowed_hosts under [server] in the config file"
            )
        if (origin := _header(headers, b"origin").lower()) and not (
            origin.partition("://")[2] == host
            or origin in map(str.lower, self.context.catalog.server.allowed_origins)
        ):
            raise Forbidden(
                f"pages from {short_repr(origin)} may not call this server; "
                "add the origin to allowed_origins under [server] in the config file"
            )


def allowed_hosts(configured: Collection[str], listening_on: str) -> set[str] | None:
    """The names that the server answers to, or None if it answers to any."""
    if not configured and listening_on not in LOOPBACK:
        return None
    return {
        *LOOPBACK,
        *(_hostname(f"//{host.rpartition('://')[2]}") or host for host in configured),
    }


@lru_cache(maxsize=64)
def _hostname(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _header(headers: Headers, name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1")


def _token(headers: Headers) -> str:
    scheme, _, token = _header(headers, b"authorization").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized("this call needs a token; send the header `Authorization: Bearer TOKEN`")
    return token.strip()


def _refusal(path: str, error: ModelyardError) -> Response:
    if path != chat.PATH:
        return error_response(error)
    status, body = openai_error(error)
    return JSONResponse(body, status)


async def _read_within_limit(request: Request) -> Receive:
    """Read a body of unstated length up to the size limit; the result replays it."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_size(len(body), "the request's body")
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await request.receive()

    return replay
