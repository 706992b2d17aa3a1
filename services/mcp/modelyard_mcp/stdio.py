"""MCP over standard input and output, for one local client."""

import asyncio
from contextlib import AsyncExitStack, suppress

import structlog
from mcp.server.stdio import stdio_server

from modelyard.app.config import AppConfig, ProcessRole
from modelyard.base.errors import ModelyardError
from modelyard.clients.base import Client
from modelyard.clients.factory import open_client
from modelyard.operations.base import NoArguments
from modelyard.operations.registry import LIST_MODELS
from modelyard_mcp.cancellations import Cancellations
from modelyard_mcp.options import DEFAULTS, McpOptions
from modelyard_mcp.server import Context, create_server
from modelyard_mcp.toolsets import TOOLSETS

_LONGEST_HANDSHAKE_S = 3.0

log = structlog.get_logger()


class _LazyClient:
    """Opens the real client once the tools are listed: clients drop a server that starts slowly."""

    def __init__(self, config: AppConfig, stack: AsyncExitStack) -> None:
        self.listed = asyncio.Event()
        self._config = config
        self._stack = stack
        self._opening = asyncio.Lock()
        self._client: Client | None = None

    async def get(self, _: Context | None = None) -> Client:
        async with self._opening:
            if self._client is None:  # also after a failure, which the next call tries again
                opening = open_client(self._config, ProcessRole(long_lived=True))
                self._client = await self._stack.enter_async_context(opening)
            return self._client

    async def warm_up(self) -> None:
        """Open the client before the first call needs it.

        This is also what makes an idle server pick up runs whose own process has gone.
        """
        with suppress(TimeoutError):
            await asyncio.wait_for(self.listed.wait(), _LONGEST_HANDSHAKE_S)
        await asyncio.sleep(0.05)  # loading blocks the loop, so let the list go out first
        try:
            models = await (await self.get()).call(LIST_MODELS, NoArguments())
        except ModelyardError as error:
            log.warning("not_ready", cause=str(error))
        except Exception:
            log.exception("warm_up_crashed")  # it must not take the server down with it
        else:
            if models.note:
                log.warning("no_providers", note=models.note)


async def serve_stdio(config: AppConfig, options: McpOptions = DEFAULTS) -> None:
    tools = TOOLSETS[options.tools]
    wait_s = options.wait_within(config.catalog.timeouts.tool_wait_s)
    async with AsyncExitStack() as stack, stdio_server() as (reader, writer):
        client = _LazyClient(config, stack)
        server = create_server(
            tools, client.get, lambda _: wait_s, client.listed.set, Cancellations()
        )
        async with asyncio.TaskGroup() as group:
            group.create_task(client.warm_up())
            await server.run(reader, writer, server.create_initialization_options())
            group.cancel()
