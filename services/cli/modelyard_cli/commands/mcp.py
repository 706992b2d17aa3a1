"""`modelyard mcp`: serve MCP over stdio or HTTP."""

from typing import Annotated

import typer
lazy import uvloop

from modelyard_cli import options
from modelyard_cli.options import DEFAULT_PORT, LOOPBACK, Host, Port
lazy from modelyard.app.config import start_process
lazy from modelyard_cli.http_server import listen
lazy from modelyard_mcp.options import DEFAULTS
lazy from modelyard_mcp.stdio import serve_stdio


def mcp(
    http: Annotated[bool, typer.Option("--http", help="Serve over HTTP, at /mcp.")] = False,
    host: Host = LOOPBACK,
    port: Port = DEFAULT_PORT,
    tools: options.Tools = "full",
    wait: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Return a run's id after this long at the latest."),
    ] = None,
) -> None:
    """Serve MCP alone, over stdio. With MODELYARD_URL, be a bridge to a team server."""
    chosen = DEFAULTS.overlaid({"tools": tools, "wait": wait})
    if http:
        return listen(start_process(), host, port, api=False, mcp=chosen)

    return uvloop.run(serve_stdio(start_process(), chosen))
