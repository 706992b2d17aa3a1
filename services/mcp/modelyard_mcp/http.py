"""MCP over Streamable HTTP. It keeps no sessions, so any replica can take any request."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import State
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from modelyard.base.validation import MAX_REQUEST_BYTES
from modelyard.clients.base import Client
from modelyard_mcp.options import DEFAULTS, McpOptions, ToolsetName
from modelyard_mcp.server import Context, create_server
from modelyard_mcp.toolsets import TOOLSETS


@dataclass(frozen=True, eq=False)
class _Endpoint:
    """The ASGI app that hands a request to the server for its toolset.

    A server's instructions are fixed, so each toolset has a server of its own.
    """

    managers: Mapping[ToolsetName, StreamableHTTPSessionManager]
    defaults: McpOptions
    tool_wait_s: float

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        query = request.query_params
        options = self.defaults.overlaid(query) if query else self.defaults
        request.state.wait_s = options.wait_within(self.tool_wait_s)
        await self.managers[options.tools].handle_request(scope, receive, send)


@asynccontextmanager
async def open_http_endpoint(
    tool_wait_s: float, defaults: McpOptions = DEFAULTS
) -> AsyncIterator[ASGIApp]:
    """Open the MCP endpoint.

    It must be behind the auth middleware, which puts the caller's client in the request's state.
    """
    managers = {
        name: StreamableHTTPSessionManager(
            create_server(tools, _client_of_request, lambda context: _state(context).wait_s),
            stateless=True,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
        for name, tools in TOOLSETS.items()
    }
    async with AsyncExitStack() as stack:
        for manager in managers.values():
            await stack.enter_async_context(manager.run())
        yield _Endpoint(managers, defaults, tool_wait_s)


async def _client_of_request(context: Context) -> Client:
    client: Client = _state(context).client
    return client


def _state(context: Context) -> State:
    if context.request is None:
        raise RuntimeError("an MCP request arrived without its HTTP request")
    state: State = context.request.state
    return state
