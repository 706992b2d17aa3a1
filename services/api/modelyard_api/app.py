"""The HTTP application: probes, operations, chats, the dashboard, and MCP if it is given."""

from collections.abc import Awaitable
from typing import Any

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from modelyard import __version__
from modelyard.base.errors import ModelyardError
from modelyard.operations.context import OperationContext
from modelyard.proxy.completions import Completions
from modelyard_api import chat
from modelyard_api.auth import AuthMiddleware, allowed_hosts
from modelyard_api.dashboard import Dashboard
from modelyard_api.errors import error_response, plain_error
from modelyard_api.metrics import metrics
from modelyard_api.openapi import BEARER_SCHEME
from modelyard_api.routes import operation_routes

_NO_TOKEN_NEEDED: dict[str, Any] = {"security": []}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document.setdefault("components", {})["securitySchemes"] = BEARER_SCHEME
        document["paths"][chat.PATH] = chat.OPENAPI
        return document | {"security": [{"bearer": []}]}


def create_app(
    context: OperationContext,
    admin_token: str,
    listening_on: str,
    *,
    completions: Completions | None,
    mcp: ASGIApp | None = None,
) -> ASGIApp:
    """The whole API or, with no `completions` to serve chats with, only the probes and MCP."""
    # No documentation pages: they load scripts from a CDN, and a browser sends them no token.
    app = _Api(title="Modelyard", version=__version__, docs_url=None, redoc_url=None)

    @app.get("/health", openapi_extra=_NO_TOKEN_NEEDED)
    async def health() -> dict[str, str]:
        """The process is up."""
        return {"status": "ok", "version": __version__}

    @app.get("/ready", openapi_extra=_NO_TOKEN_NEEDED)
    async def ready() -> JSONResponse:
        """What is degraded. It is 503 only without the database: all else merely delays runs."""
        faults = await context.monitor.degraded()
        body = {"status": "degraded" if faults else "ready", "degraded": faults}
        return JSONResponse(body, 503 if "database" in faults else 200)

    @app.exception_handler(ModelyardError)
    async def refused(_: Request, error: ModelyardError) -> JSONResponse:
        return error_response(error)

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> JSONResponse:
        message = f"{error.detail}; /openapi.json lists the routes"
        return plain_error(error.status_code, "no_such_route", message, dict(error.headers or {}))

    @app.exception_handler(Exception)
    async def crashed(_: Request, __: Exception) -> JSONResponse:
        return plain_error(500, "internal_error", "Modelyard failed; its log has the details")

    if completions:
        app.include_router(operation_routes())
        app.add_api_route("/metrics", metrics, response_class=PlainTextResponse)
    if mcp:
        app.router.add_route("/mcp", mcp, include_in_schema=False)  # type: ignore[arg-type]

    hosts = allowed_hosts(context.catalog.server.allowed_hosts, listening_on)
    if completions is None:
        return AuthMiddleware(app, context, admin_token, hosts)
    return Dashboard(AuthMiddleware(_with_chats(app, completions), context, admin_token, hosts))


def _with_chats(app: ASGIApp, completions: Completions) -> ASGIApp:
    """Send chat requests straight to their handler, and all others to `app`."""

    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["path"] == chat.PATH and scope["method"] == "POST":
            return chat.serve_chat(completions, scope, receive, send)
        return app(scope, receive, send)

    return dispatch
