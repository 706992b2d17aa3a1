"""The HTTP server behind `serve`, `api` and `mcp --http`: the API and MCP on one port."""

import shlex
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import structlog
import uvicorn
import uvloop

from modelyard.app.config import AppConfig, ProcessRole
from modelyard.app.frontend import open_frontend
from modelyard.base.errors import ConfigError
from modelyard.domain.callers import ADMIN
from modelyard.operations.context import OperationContext
from modelyard.operations.models import NO_PROVIDERS
from modelyard_api.app import create_app
from modelyard_api.protocol import HttpProtocol
from modelyard_mcp.options import McpOptions
lazy from modelyard_mcp.http import open_http_endpoint

# Requests that wait on a run can last for minutes, and their callers can pick the run up again.
_REQUEST_GRACE_S = 5

log = structlog.get_logger()


def listen(
    config: AppConfig,
    host: str,
    port: int,
    *,
    api: bool,
    mcp: McpOptions | None,
    repos: Sequence[Path] = (),
) -> None:
    """Serve until told to stop, then let requests and steps drain."""
    if repos and config.settings.redis_url:
        raise ConfigError("in a cluster it is workers that run steps; give --repo to one of them")
    admin_token = config.settings.ensure_admin_token()
    # Uvicorn raises the signal again once it has stopped, which would end us before steps drain.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: None)

    async def serve(listener: socket.socket) -> None:
        role = ProcessRole(
            long_lived=True,
            repos=repos,
            drain_s=config.catalog.timeouts.drain_s,
        )
        async with open_frontend(config, role) as frontend, AsyncExitStack() as stack:
            endpoint = None
            if mcp:
                opening = open_http_endpoint(config.catalog.timeouts.tool_wait_s, mcp)
                endpoint = await stack.enter_async_context(opening)
            completions = frontend.open_chats() if api else None
            uvicorn_config = uvicorn.Config(
                create_app(
                    frontend.context, admin_token, host, completions=completions, mcp=endpoint
                ),
                http=HttpProtocol,
                lifespan="off",
                ws="none",
                log_config=None,  # its records go where ours do
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=_REQUEST_GRACE_S,
            )
            await _greet(
                frontend.context, _url(host, listener.getsockname()[1]), api=api, mcp=bool(mcp)
            )
            await uvicorn.Server(uvicorn_config).serve([listener])
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C skips the drain

    with _bind(host, port) as listener:
        uvloop.run(serve(listener))


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ConfigError(
            f"cannot listen on {host}:{port}: {cause}; try --host or --port"
        ) from None


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def _greet(context: OperationContext, url: str, *, api: bool, mcp: bool) -> None:
    """Announce the server's address, how to connect, and anything that it lacks."""
    settings = context.settings
    # The token is named, not shown: this text ends up in logs.
    kept_in = "MODELYARD_ADMIN_TOKEN"
    token = f"${kept_in}"
    if not settings.admin_token:
        kept_in = shlex.quote(str(settings.admin_token_file))
        token = f"$(cat {kept_in})"

    mode = "embedded" if settings.is_embedded else "cluster"
    lines = [f"Modelyard is listening on {url} ({mode})"]
    header = f'"Authorization: Bearer {token}"'
    if api:
        lines.append(f"  Dashboard: {url}/ (sign in with the token in {kept_in})")
    if mcp:
        command = f"claude mcp add --transport http modelyard {url}/mcp --header {header}"
        lines.append(f"  Connect:   {command}")
    else:
        lines.append(f"  Try:       curl -H {header} {url}/v1/models")
    if not await context.registry.alive():
        lines.append(
            "No worker is alive yet, so runs will queue; start one with `modelyard worker`."
        )
    elif not (await context.registry.routing_conditions(ADMIN.name)).providers:
        lines.append(NO_PROVIDERS)

    if settings.log_format == "json":
        log.info("listening", message=lines[0], hints=[line.strip() for line in lines[1:]])
    else:
        print("\n".join(lines), file=sys.stderr)
