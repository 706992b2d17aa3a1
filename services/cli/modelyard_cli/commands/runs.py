"""`modelyard runs`: list, show, cancel, resume and audit runs, and record feedback on them."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from modelyard.base.errors import InvalidRequest
from modelyard_cli import options
from modelyard_cli.options import ExitCode
lazy from modelyard.base.text import dollars
lazy from modelyard.domain.runs import ACTIVE
lazy from modelyard.domain.views import RunView
lazy from modelyard.operations.registry import (
    AUDIT,
    CANCEL_RUN,
    FEEDBACK,
    GET_RUN,
    LIST_RUNS,
    RESUME_RUN,
)
lazy from modelyard.render.runs import caveats, footer, render_step
lazy from modelyard_cli.output import (
    print_err,
    print_json,
    print_out,
    print_progress,
    print_run,
    print_table,
    short_time,
)
lazy from modelyard_cli.session import Session, call, in_session, run_and_exit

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
    found = call(LIST_RUNS, status=status, kind=kind, limit=limit, offset=offset)
    if as_json:
        return print_json(found)

    show_owner = len({run.owner for run in found.runs}) > 1
    owner_header = ["Owner"] if show_owner else []
    rows = (
        (
            run.id,
            short_time(run.created_at),
            *([run.owner] if show_owner else []),
            run.kind,
            run.status,
            f"{run.steps_settled}/{run.steps_total}",
            "unknown" if run.cost_usd is None else dollars(run.cost_usd),
            run.title,
        )
        for run in found.runs
    )
    headers = ["Id", "Started", *owner_header, "Kind", "Status", "Steps", "Cost", "Title"]
    return print_table(headers, rows)


@app.command()
def show(
    run_id: options.RunId,
    step: Annotated[
        str | None, typer.Option("--step", metavar="STEP", help="Only this step.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait for the run to stop.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show a run's result or, while it is active, each step's status."""

    async def fetch(session: Session) -> RunView:
        if follow:
            await session.follow((await session.call(GET_RUN, run_id=run_id)).id)
        return await session.call(GET_RUN, run_id=run_id, step=step)

    run = in_session(fetch)
    if step is None and not as_json and run.status in ACTIVE:
        print_progress(run)
    elif step is None or as_json:
        print_run(run, as_json=as_json)
    elif output := run.steps[0].output:
        print_out(output)
        for line in filter(None, [*caveats(run.steps[0]), run.steps[0].error]):
            print_err(line)
    else:
        print_out(render_step(run.steps[0]))


@app.command()
def cancel(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Stop a run. Its finished steps are kept."""
    run = in_session(lambda session: session.run(CANCEL_RUN, run_id=run_id))
    if run.status != "cancelled":
        print_err("It had already ended.")
    return print_json(run) if as_json else print_out(footer(run))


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


@app.command()
def audit(
    run_id: Annotated[str | None, Argument(metavar="RUN", help="Default: list the newest.")] = None,
    expected_hash: Annotated[
        str | None, Option(metavar="HASH", help="The hash that it should have.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Print and validate the transcript of a verification or a council."""
    report = call(
        AUDIT, verification_id=run_id, validate_integrity=bool(run_id), expected_hash=expected_hash
    )
    if report.verifications is None or as_json:
        print_json(report)
    else:
        rows = (
            (
                each.verification_id,
                short_time(each.created_at),
                each.kind,
                each.tier,
                each.outcome or each.status,
                each.title,
            )
            for each in report.verifications
        )
        print_table(["Id", "Started", "Kind", "Tier", "Outcome", "Title"], rows)
    if report.integrity_error:
        print_err(f"Not valid: {report.integrity_error}.")
        raise typer.Exit(ExitCode.FAILED)


@app.command()
def feedback(
    run_id: options.RunId,
    upheld: Annotated[
        bool, Option("--upheld/--overturned", help="Whether the verdict proved right.")
    ],
    as_json: options.AsJson = False,
) -> None:
    """Record whether a verify verdict held, to calibrate later confidences."""
    recorded = call(FEEDBACK, run_id=run_id, upheld=upheld)
    if as_json:
        return print_json(recorded)
    if (missing := recorded.records_needed - recorded.records) > 0:
        return print_out(f"Recorded. Calibration starts after {missing} more.")
    return print_out(f"Recorded. Confidences are calibrated on {recorded.records} records.")
