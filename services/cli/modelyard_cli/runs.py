"""`modelyard runs`: list, show, cancel and resume."""

from pathlib import Path
from typing import Annotated

import typer

from modelyard.errors import InvalidRequest
from modelyard_cli import options

app = typer.Typer(help="List, show, cancel and resume runs.")


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: options.AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_runs(as_json=as_json)


@app.command("list")
def list_runs(
    status: Annotated[
        str | None, typer.Option("--status", metavar="STATUS", help="Only runs with this status.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--kind", metavar="KIND", help="Only this kind: consult, plan, council, verify..."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many; up to 100.")] = 20,
    offset: Annotated[int, typer.Option(metavar="N", help="How many to skip.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """List runs, newest first."""
    from modelyard.operations.registry import LIST_RUNS
    from modelyard.text import dollars
    from modelyard_cli.output import say_json, say_table, when
    from modelyard_cli.session import call

    found = call(LIST_RUNS, status=status, kind=kind, limit=limit, offset=offset)
    if as_json:
        return say_json(found)
    by_several = len({run.owner for run in found.runs}) > 1
    rows = (
        (
            *(run.id, when(run.created_at), *[run.owner] * by_several, run.kind),
            *(run.status, f"{run.steps_settled}/{run.steps_total}"),
            *("unknown" if run.cost_usd is None else dollars(run.cost_usd), run.title),
        )
        for run in found.runs
    )
    headers = ["Id", "Started", *["Owner"] * by_several, "Kind", "Status", "Steps", "Cost", "Title"]
    return say_table(headers, rows)


@app.command()
def show(
    run_id: options.RunId,
    step: Annotated[
        str | None, typer.Option("--step", metavar="STEP", help="Only this step.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait for the run to stop.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show a run's result or, while it is moving, each step's status."""
    from modelyard.operations.markdown import render_step
    from modelyard.operations.registry import GET_RUN
    from modelyard.runs.model import MOVING
    from modelyard.runs.views import RunView
    from modelyard_cli.output import say, say_run, say_standing
    from modelyard_cli.session import Session, in_session

    async def fetch(session: Session) -> RunView:
        if follow:
            await session.follow((await session.call(GET_RUN, run_id=run_id)).id)
        return await session.call(GET_RUN, run_id=run_id, step=step)

    run = in_session(fetch)
    if step is None and not as_json and run.status in MOVING:
        say_standing(run)
    elif step is None or as_json:
        say_run(run, as_json=as_json)
    else:
        say(run.steps[0].output or render_step(run.steps[0]))


@app.command()
def cancel(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Stop a run. Its finished steps are kept."""
    from modelyard.operations.markdown import footer
    from modelyard.operations.registry import CANCEL_RUN
    from modelyard_cli.output import remark, say, say_json
    from modelyard_cli.session import in_session

    run = in_session(lambda session: session.run(CANCEL_RUN, run_id=run_id))
    if run.status != "cancelled":
        remark("It had already ended.")
    return say_json(run) if as_json else say(footer(run))


@app.command()
def resume(
    run_id: options.RunId,
    output: Annotated[
        list[str] | None, typer.Option(metavar="STEP=FILE", help="Your output for a step.")
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="STEP=TEXT", help="What a step asked for.")
    ] = None,
    max_cost: options.MaxCost = None,
    background: options.Background = False,
    as_json: options.AsJson = False,
) -> None:
    """Give waiting steps your output or the context they asked for, and retry the rest."""
    from modelyard.operations.registry import RESUME_RUN
    from modelyard_cli.session import run_and_exit

    fields = {
        "run_id": run_id,
        "outputs": {
            step: options.text_in(Path(file).expanduser(), "the step's output")
            for step, file in _by_step(output, "FILE").items()
        },
        "context": _by_step(context, "TEXT"),
        "max_cost_usd": max_cost,
        "background": background,
    }
    run_and_exit(RESUME_RUN, fields, as_json=as_json)


def _by_step(given: list[str] | None, what: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for option in given or ():
        step, separator, value = option.partition("=")
        if not (step and separator and value):
            raise InvalidRequest(f"{option!r} should be STEP={what}, where STEP is a step's id")
        if step in values:
            raise InvalidRequest(f"step {step!r} is given twice; join the two into one {what}")
        values[step] = value
    return values
