"""MCP over Streamable HTTP. It keeps no sessions, so any replica can take any request."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.types import ASGIApp

from modelyard.clients.client import Client
from modelyard.validation import MAX_REQUEST_BYTES
from modelyard_mcp.server import Context, create_server


@asynccontextmanager
async def open_http_endpoint(tool_wait_s: float) -> AsyncIterator[ASGIApp]:
    """An endpoint for use behind a guard that leaves the caller's client in the request's state."""
    manager = StreamableHTTPSessionManager(
        create_server(_client_of_request, tool_wait_s),
        stateless=True,
        max_request_body_size=MAX_REQUEST_BYTES,
    )
    async with manager.run():
        yield StreamableHTTPASGIApp(manager)


async def _client_of_request(context: Context) -> Client:
    if context.request is None:
        raise RuntimeError("an MCP request arrived without its HTTP request")
    client: Client = context.request.state.client
    return client
