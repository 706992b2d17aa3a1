"""The command tree, and the one table from an error to an exit code."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer
lazy from pydantic import BaseModel

from modelyard import __version__
from modelyard.base import errors
from modelyard_cli.commands import (
    api,
    ask,
    codex,
    connect,
    council,
    doctor,
    flower,
    gate,
    mcp,
    migrate,
    models,
    plan,
    roles,
    route,
    runs,
    serve,
    setup_key,
    stats,
    users,
    worker,
)
from modelyard_cli.options import ExitCode

_EXIT_CODES: frozendict[type[errors.ModelyardError], ExitCode] = frozendict(
    {
        errors.BudgetExceeded: ExitCode.FAILED,
        errors.Unavailable: ExitCode.UNAVAILABLE,
    }
)

app = typer.Typer(
    help="Route tasks to the right model, and run plans as durable jobs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's own tracebacks can print local variables, which hold keys.
    pretty_exceptions_enable=False,
)
for command in (
    ask.ask,
    route.route,
    plan.plan,
    connect.connect,
    council.council,
    gate.gate,
    setup_key.setup_key,
    models.models,
    roles.roles,
    stats.stats,
    doctor.doctor,
    serve.serve,
    api.api,
    mcp.mcp,
    worker.worker,
    flower.flower,
    migrate.migrate,
):
    app.command()(command)
app.add_typer(runs.app, name="runs")
app.add_typer(codex.app, name="codex")
app.add_typer(users.app, name="users")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"modelyard {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    # A command uses few of the hundreds of models that it imports, ours and the libraries'.
    BaseModel.model_config["defer_build"] = True


def main() -> None:
    # Imports make many objects that stay alive, so frequent collections only slow start-up.
    gc.set_threshold(50_000)
    # Nor need they be collected at exit, which took a fifth of a short command's time.
    atexit.register(gc.freeze)
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        app(prog_name="modelyard")
    except errors.ModelyardError as error:
        typer.echo(f"modelyard: {error}", err=True)
        sys.exit(_EXIT_CODES.get(type(error), ExitCode.REFUSED))
