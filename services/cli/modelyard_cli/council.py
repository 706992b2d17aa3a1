"""`modelyard council`, `gate` and `setup-key`, and the `runs` commands about their verdicts."""

import sys
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from modelyard.errors import ConfigError, InvalidRequest
from modelyard_cli import gate, options
from modelyard_cli.options import ExitCode

app = typer.Typer()
# Listed under `modelyard runs`.
runs_app = typer.Typer()


@app.command()
def council(
    query: Annotated[
        list[str] | None,
        Argument(metavar="QUESTION", help="The question, or - to read it from standard input."),
    ] = None,
    tier: options.Tier = "high",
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
    local_only: options.LocalOnly = False,
    max_cost: options.MaxCost = None,
    deadline: options.Deadline = None,
    background: options.Background = False,
    idempotency_key: options.IdempotencyKey = None,
    as_json: options.AsJson = False,
) -> None:
    """Put a question to several models, who rank each other blind."""
    from modelyard.operations.council import CONSULT_COUNCIL
    from modelyard_cli.session import run_and_exit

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
        "evidence": gate.evidence_in(evidence),
        "on_partial": on_partial,
        "local_only": local_only,
        "max_cost_usd": max_cost,
        "deadline_s": deadline,
        "background": background,
        "idempotency_key": idempotency_key,
    }
    run_and_exit(CONSULT_COUNCIL, fields, as_json=as_json)


app.command()(gate.gate)


@app.command("setup-key")
def setup_key(
    provider: Annotated[
        str, Argument(metavar="PROVIDER", help="A provider's name in the catalog.")
    ] = "openrouter",
    stdin: Annotated[bool, Option("--stdin", help="Read the key from standard input.")] = False,
) -> None:
    """Save a provider's key in the OS keychain."""
    from modelyard.providers.keys import Keys
    from modelyard.startup import Setup
    from modelyard.validation import suggest
    from modelyard_cli.output import remark

    setup = Setup.load()
    keyed = {name: each for name, each in setup.catalog.providers.items() if each.api_key_env}
    if provider not in keyed:
        # Not quoted, since what was typed here by mistake may be the key itself.
        raise InvalidRequest(f"that is not a provider with a key; {suggest(provider, keyed)}")
    variable, keys = str(keyed[provider].api_key_env), Keys(setup.settings)
    typed = (
        sys.stdin.read()
        if stdin
        else typer.prompt(f"Key for {provider}", "", hide_input=True, show_default=False, err=True)
    )
    try:
        keys.save(variable, typed)
    except ConfigError as error:
        remark(f"modelyard: {error}")
        raise typer.Exit(ExitCode.FAILED) from None
    remark(f"Saved the key for {provider}. It needs no restart.")
    if keys.find(keyed[provider]).source == "environment":
        remark(f"{variable} is set here, and is used before the keychain.")


@runs_app.command()
def audit(
    run_id: Annotated[str | None, Argument(metavar="RUN", help="Default: list the newest.")] = None,
    expected_hash: Annotated[
        str | None, Option(metavar="HASH", help="The hash that it should have.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Print and validate the transcript of a verification or a council."""
    from modelyard.operations.council import AUDIT
    from modelyard_cli.output import remark, say_json, say_table, when
    from modelyard_cli.session import call

    report = call(
        AUDIT, verification_id=run_id, validate_integrity=bool(run_id), expected_hash=expected_hash
    )
    if report.verifications is None or as_json:
        say_json(report)
    else:
        rows = (
            (
                *(each.verification_id, when(each.created_at)),
                *(each.kind, each.tier, each.outcome or each.status, each.title),
            )
            for each in report.verifications
        )
        say_table(["Id", "Started", "Kind", "Tier", "Outcome", "Title"], rows)
    if report.integrity_error:
        remark(f"Not valid: {report.integrity_error}.")
        raise typer.Exit(ExitCode.FAILED)


@runs_app.command()
def feedback(
    run_id: options.RunId,
    upheld: Annotated[
        bool, Option("--upheld/--overturned", help="Whether the verdict proved right.")
    ],
    as_json: options.AsJson = False,
) -> None:
    """Record whether a verify verdict held, to calibrate later confidences."""
    from modelyard.operations.council import FEEDBACK
    from modelyard_cli.output import say, say_json
    from modelyard_cli.session import call

    recorded = call(FEEDBACK, run_id=run_id, upheld=upheld)
    if as_json:
        return say_json(recorded)
    if (missing := recorded.records_needed - recorded.records) > 0:
        return say(f"Recorded. Calibration starts after {missing} more.")
    return say(f"Recorded. Confidences are calibrated on {recorded.records} records.")


def _check_health(tier: str, as_json: bool) -> NoReturn:
    from modelyard.operations.council import HEALTH_CHECK
    from modelyard_cli.output import say, say_json, say_table
    from modelyard_cli.session import call

    health = call(HEALTH_CHECK, tier=tier)
    if as_json:
        say_json(health)
    else:
        say("\n".join([health.message, *(health.config_warnings or ())]))
        if probes := health.member_connectivity:
            rows = ((each.model, each.status, f"{each.latency_ms:,} ms") for each in probes)
            say_table(["Member", "Status", "Latency"], rows)
    raise typer.Exit(ExitCode.OK if health.ready else ExitCode.FAILED)
