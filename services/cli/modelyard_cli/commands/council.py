"""`modelyard council`: put a question to a council, or check that one is ready."""

from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from modelyard.base.errors import InvalidRequest
from modelyard_cli import options
from modelyard_cli.options import ExitCode, evidence_in
lazy from modelyard.operations.registry import CONSULT_COUNCIL, HEALTH_CHECK
lazy from modelyard_cli.output import print_json, print_out, print_table
lazy from modelyard_cli.session import call, run_and_exit


def council(
    query: Annotated[
        list[str] | None,
        Argument(metavar="QUESTION", help="The question, or - to read it from standard input."),
    ] = None,
    tier: options.Tier = None,
    verdict_type: Annotated[
        str | None, Option(metavar="TYPE", help="synthesis, binary or tie_breaker.")
    ] = None,
    details: Annotated[bool, Option("--details", help="Show each draft and review.")] = False,
    dissent: Annotated[bool, Option("--dissent", help="Show who disagreed, and why.")] = False,
    files: options.Files = None,
    evidence: options.Evidence = None,
    on_partial: Annotated[
        str | None, Option(metavar="ACTION", help="synthesise, error or return_raw.")
    ] = None,
    health: Annotated[bool, Option("--health", help="Only check that the tier is ready.")] = False,
    local_only: options.LocalOnly = None,
    max_cost: options.MaxCost = None,
    deadline: options.Deadline = None,
    background: options.Background = False,
    idempotency_key: options.IdempotencyKey = None,
    as_json: options.AsJson = False,
) -> None:
    """Put a question to several models, who rank each other blind."""
    if health:
        if query:
            raise InvalidRequest("--health asks no question; give one or the other")
        _check_health(tier, as_json)
    if not query:
        raise InvalidRequest("give a question, or --health")
    fields = {
        "query": options.text_of(query),
        "files": files,
        "confidence": tier,
        "verdict_type": verdict_type,
        "include_details": details,
        "include_dissent": dissent,
        "evidence": evidence_in(evidence),
        "on_partial": on_partial,
        "local_only": local_only,
        "max_cost_usd": max_cost,
        "deadline_s": deadline,
        "background": background,
        "idempotency_key": idempotency_key,
    }
    run_and_exit(CONSULT_COUNCIL, fields, as_json=as_json)


def _check_health(tier: str | None, as_json: bool) -> NoReturn:
    health = call(HEALTH_CHECK, tier=tier)
    if as_json:
        print_json(health)
    else:
        print_out("\n".join([health.message, *(health.config_warnings or ())]))
        if probes := health.member_connectivity:
            rows = ((each.model, each.status, f"{each.latency_ms:,} ms") for each in probes)
            print_table(["Member", "Status", "Latency"], rows)
    raise typer.Exit(ExitCode.OK if health.ready else ExitCode.FAILED)
