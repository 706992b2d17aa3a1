"""What every request passes first, MCP's too: Host, Origin, token and size."""

from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from modelyard.clients.local import LocalClient
from modelyard.errors import Forbidden, ModelyardError, Unauthorized
from modelyard.service import Service
from modelyard.validation import brief, check_size
from modelyard_api.errors import error_response

OPEN_PATHS = ("/health", "/ready")
LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Guard:
    """Leaves a client that acts as the token's holder in the request's state."""

    app: ASGIApp
    service: Service
    admin_token: str
    # None lets any name through: a server that listens to the network cannot know its own.
    hosts: Collection[str] | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in OPEN_PATHS:
            request = Request(scope, receive)
            try:
                self._check_host_and_origin(request)
                caller = await self.service.users.authenticate(_token(request), self.admin_token)
                receive = await _within_size_limit(request)
            except ModelyardError as error:
                return await error_response(error)(scope, receive, send)
            except ClientDisconnect:
                return None
            request.state.client = LocalClient(self.service, caller)
        return await self.app(scope, receive, send)

    def _check_host_and_origin(self, request: Request) -> None:
        """Keeps web pages out, those that rebind their own name to this address included."""
        host = request.headers.get("host", "").lower()
        if self.hosts is not None and _hostname(f"//{host}") not in self.hosts:
            raise Forbidden(
                f"this server does not answer to the name {brief(host)}; "
                "add it to allowed_hosts under [server] in the config file"
            )
        if (origin := request.headers.get("origin", "").lower()) and not (
            origin.partition("://")[2] == host
            or origin in map(str.lower, self.service.catalog.server.allowed_origins)
        ):
            raise Forbidden(
                f"pages from {brief(origin)} may not call this server; "
                "add the origin to allowed_origins under [server] in the config file"
            )


def allowed_hosts(configured: Collection[str], listening_on: str) -> set[str] | None:
    if not configured and listening_on not in LOOPBACK:
        return None
    return {
        *LOOPBACK,
        *(_hostname(f"//{host.rpartition('://')[2]}") or host for host in configured),
    }


def _hostname(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized("this call needs a token; send the header `Authorization: Bearer TOKEN`")
    return token.strip()


async def _within_size_limit(request: Request) -> Receive:
    if "transfer-encoding" not in request.headers:
        check_size(int(request.headers.get("content-length", 0)), "the request's body")
        return request.receive
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_size(len(body), "the request's body")
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await request.receive()

    return replay
