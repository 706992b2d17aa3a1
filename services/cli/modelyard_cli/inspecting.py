"""Commands that report: models, roles, stats and doctor."""

from typing import Annotated

import typer

from modelyard.errors import ModelyardError
from modelyard_cli import options

app = typer.Typer()


@app.command()
def models(
    local: Annotated[bool, typer.Option("--local", help="List local servers' models.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List the models, and whether each can answer now."""
    from modelyard.operations.registry import LIST_LOCAL_MODELS, LIST_MODELS
    from modelyard_cli.output import remark, say_json, say_table
    from modelyard_cli.session import call

    if as_json:
        return say_json(call(LIST_LOCAL_MODELS) if local else call(LIST_MODELS))
    if local:
        found = call(LIST_LOCAL_MODELS)
        note = found.note
        say_table(
            ["Model", "GB", "Server", "URL"],
            (
                (m.id, m.size_gb, each.server, each.url)
                for each in found.servers
                for m in each.models
            ),
        )
    else:
        listed = call(LIST_MODELS)
        note = listed.note
        rows = ((model.id, model.status, model.name, model.best_for) for model in listed.data)
        say_table(["Model", "Status", "Rung", "Best for"], rows)
    return remark(note) if note else None


@app.command()
def roles(
    name: Annotated[
        str | None, typer.Argument(metavar="ROLE", help="Print this role's prompt.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the roles that a model can be given."""
    from modelyard.operations.registry import LIST_ROLES
    from modelyard_cli.output import say, say_json, say_table
    from modelyard_cli.session import call

    found = call(LIST_ROLES, name=name)
    if as_json:
        return say_json(found)
    if name:
        return say(found.roles[0].prompt)
    rows = (
        (
            role.name,
            role.purpose,
            ", ".join(role.task_types),
            "{}-{}".format(*role.complexity_range),
        )
        for role in found.roles
    )
    return say_table(["Role", "Purpose", "Types", "Complexity"], rows)


@app.command()
def stats(
    model: Annotated[
        str | None, typer.Option("--model", "-m", metavar="MODEL", help="Only this model.")
    ] = None,
    task_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Only this task type.")
    ] = None,
    days: Annotated[int, typer.Option(metavar="N", help="How far back spend goes.")] = 31,
    as_json: options.AsJson = False,
) -> None:
    """Show breakers, recent quality and spend."""
    from modelyard.operations.registry import STATS
    from modelyard.text import dollars
    from modelyard_cli.output import say, say_json, say_table
    from modelyard_cli.session import call

    found = call(STATS, model=model, task_type=task_type, days=days)
    if as_json:
        return say_json(found)
    quality = (
        (
            *(name, type, of.total, f"{of.successRate:.0%}", of.p50LatencyMs, of.p95LatencyMs),
            f"{of.passRate:.0%} of {of.verdicts}" if of.verdicts else None,
        )
        for name, each in found.quality.items()
        for type, of in {"all": each.overall, **each.byTaskType}.items()
    )
    say_table(["Model", "Type", "Attempts", "Success", "p50 ms", "p95 ms", "Passed"], quality)
    for suggestion in found.suggestions:
        say(f"\nSuggestion: {suggestion.reason}. To switch, {suggestion.remedy}.")
    if found.health:
        say("")
        breakers = ((name, each.state, each.recentFailures) for name, each in found.health.items())
        say_table(["Breaker", "State", "Recent failures"], breakers)
    spend = found.spend
    for key, totals in {
        "User": spend.by_user,
        "Model": spend.by_model,
        "Day": spend.by_day,
    }.items():
        say("")
        rows = (
            (
                name,
                of.attempts,
                of.input_tokens + of.output_tokens,
                dollars(of.cost_usd),
                of.unpriced_attempts,
            )
            for name, of in totals.items()
        )
        say_table([key, "Attempts", "Tokens", f"Spent since {spend.since}", "Unpriced"], rows)
    return None


@app.command()
def doctor(as_json: options.AsJson = False) -> None:
    """Say what is set up, and what to do about the rest."""
    from modelyard.gateway.reports import Finding
    from modelyard.operations.doctor import Checkup
    from modelyard.operations.registry import DOCTOR
    from modelyard_cli.output import say_json, say_table
    from modelyard_cli.session import call

    try:
        checkup = call(DOCTOR)
    except ModelyardError as error:
        checkup = Checkup(findings=[Finding(subject="start-up", status="error", detail=str(error))])
    if as_json:
        say_json(checkup)
    else:
        rows = ((each.status, each.subject, each.detail, each.remedy) for each in checkup.findings)
        say_table(["", "What", "Finding", "What to do"], rows)
    if any(finding.status == "error" for finding in checkup.findings):
        raise typer.Exit(options.ExitCode.FAILED)
