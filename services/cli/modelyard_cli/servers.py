"""Commands that start a process which stays up, and `migrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modelyard_cli import options

if TYPE_CHECKING:
    from modelyard.startup import Setup

app = typer.Typer()

Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on.")]
Repos = Annotated[
    list[Path] | None,
    typer.Option(
        "--repo", metavar="DIR", help="A repository that agent CLIs may work in; repeatable."
    ),
]
_LOOPBACK, _PORT = "127.0.0.1", 8787


@app.command()
def serve(host: Host = _LOOPBACK, port: Port = _PORT, repos: Repos = None) -> None:
    """Serve the API, the dashboard and MCP. In embedded mode, also run the steps."""
    from modelyard_cli.listening import listen
    from modelyard_mcp.options import DEFAULTS

    listen(_start_up(), host, port, api=True, mcp=DEFAULTS, repos=repos or ())


@app.command()
def api(host: Host = _LOOPBACK, port: Port = _PORT) -> None:
    """Serve the API and the dashboard, without MCP."""
    from modelyard_cli.listening import listen

    listen(_start_up(), host, port, api=True, mcp=None)


@app.command()
def mcp(
    http: Annotated[bool, typer.Option("--http", help="Serve over HTTP, at /mcp.")] = False,
    host: Host = _LOOPBACK,
    port: Port = _PORT,
    tools: options.Tools = "full",
    wait: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Return a run's id after this long at the latest."),
    ] = None,
) -> None:
    """Serve MCP alone, over stdio. With MODELYARD_URL, be a bridge to a team server."""
    from modelyard_mcp.options import DEFAULTS

    chosen = DEFAULTS.overlaid({"tools": tools, "wait": wait})
    if http:
        from modelyard_cli.listening import listen

        return listen(_start_up(), host, port, api=False, mcp=chosen)
    import uvloop

    from modelyard_mcp.stdio import serve_stdio

    return uvloop.run(serve_stdio(_start_up(), chosen))


@app.command()
def worker(
    providers: Annotated[
        str | None, typer.Option(metavar="A,B", help="Serve only these. Default: all with keys.")
    ] = None,
    repos: Repos = None,
    owner: Annotated[
        str | None, typer.Option(metavar="USER", help="Take only this user's steps, CLIs included.")
    ] = None,
    share: Annotated[
        bool, typer.Option("--share", help="Let everybody's prompts run on this host's CLIs.")
    ] = False,
    concurrency: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=5000, help="Plan steps at once; consults get a few more."
        ),
    ] = 500,
    pulse_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Touch this every second while healthy, for a probe."),
    ] = None,
) -> None:
    """Run steps from the cluster's queues."""
    from modelyard.gateway.offer import Offer
    from modelyard_worker.worker import run_worker

    names = [name.strip() for name in providers.split(",") if name.strip()] if providers else None
    offer = Offer(names, repos or (), owner, share)
    raise typer.Exit(run_worker(_start_up(), offer, concurrency, pulse_file))


@app.command()
def flower(host: Host = _LOOPBACK, port: Port = 5555) -> None:
    """Watch the workers in Flower. Sign in as admin, with the admin token."""
    from modelyard_worker.flower import run_flower

    run_flower(_start_up().settings, host, port)


@app.command()
def migrate() -> None:
    """Bring the database up to date. Every other command also does so when it starts."""
    import asyncio
    from contextlib import closing

    from modelyard.storage import schema
    from modelyard.storage.database import Database, database_url

    with closing(Database(database_url(_start_up().settings))) as database:
        asyncio.run(schema.prepare(database))
        typer.echo(f"{database.address} is at revision {schema.HEAD}")


def _start_up() -> "Setup":
    from modelyard.logs import configure_logging
    from modelyard.settings import Settings
    from modelyard.startup import Setup

    settings = Settings.from_environment()
    configure_logging(settings.log_level, as_json=settings.log_format == "json")
    return Setup.load(settings)
