"""Serve the dashboard's files. They hold no data, so they come ahead of the auth middleware."""

from dataclasses import dataclass, field
from pathlib import Path

from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

_FOLDER = Path(__file__).with_name("static")
_MEDIA_TYPES = frozendict(
    {
        ".html": "text/html",
        ".css": "text/css",
        ".js": "text/javascript",
        ".svg": "image/svg+xml",
    }
)
# Models write what the page shows. With no trusted types, no string can ever become markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = frozendict(
    {
        "Content-Security-Policy": _POLICY,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }
)


def _responses() -> dict[str, Response]:
    """The responses by exact path, so that nothing in a request ever names a file."""
    files = {
        f"/dashboard/{file.name}": Response(file.read_bytes(), 200, _HEADERS, media_type)
        for file in _FOLDER.iterdir()
        if (media_type := _MEDIA_TYPES.get(file.suffix))
    }
    # Every address is relative, so that a proxy may put the server under a prefix.
    page = files.pop("/dashboard/index.html")
    return files | {"/": page, "/dashboard": page, "/dashboard/": RedirectResponse("../")}


@dataclass(frozen=True)
class Dashboard:
    """ASGI middleware that serves the dashboard's files, and passes on other requests."""

    app: ASGIApp
    responses: dict[str, Response] = field(default_factory=_responses)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_reading = scope.get("method") in ("GET", "HEAD")
        response = self.responses.get(scope["path"]) if is_reading else None
        await (response or self.app)(scope, receive, send)
