"""`modelyard stats`: show models' quality, breakers and spend."""

from typing import Annotated

import typer

from modelyard_cli import options
lazy from modelyard.base.text import dollars
lazy from modelyard.operations.registry import STATS
lazy from modelyard_cli.output import print_json, print_out, print_table
lazy from modelyard_cli.session import call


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
    found = call(STATS, model=model, task_type=task_type, days=days)
    if as_json:
        return print_json(found)
    quality = (
        (
            name,
            kind,
            of.total,
            f"{of.successRate:.0%}",
            of.p50LatencyMs,
            of.p95LatencyMs,
            f"{of.passRate:.0%} of {of.verdicts}" if of.verdicts else None,
        )
        for name, each in found.quality.items()
        for kind, of in {"all": each.overall, **each.byTaskType}.items()
    )
    print_table(["Model", "Type", "Attempts", "Success", "p50 ms", "p95 ms", "Passed"], quality)
    for suggestion in found.suggestions:
        print_out(f"\nSuggestion: {suggestion.reason}. To switch, {suggestion.remedy}.")

    if found.health:
        print_out("")
        breakers = (
            (
                name,
                f"open for {', '.join(each.openFor)}" if each.openFor else each.state,
                each.recentFailures,
            )
            for name, each in found.health.items()
        )
        print_table(["Breaker", "State", "Recent failures"], breakers)

    spend = found.spend
    groupings = {"User": spend.by_user, "Model": spend.by_model, "Day": spend.by_day}
    for key, totals in groupings.items():
        print_out("")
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
        print_table([key, "Attempts", "Tokens", f"Spent since {spend.since}", "Unpriced"], rows)
    return None
