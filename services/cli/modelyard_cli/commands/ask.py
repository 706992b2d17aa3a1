"""`modelyard ask`: put one question to a model, with an answer check if it is asked for."""

from typing import Annotated, Any

import typer

from modelyard.base.errors import InvalidRequest
from modelyard_cli import options
lazy from modelyard.operations.registry import CONSULT, VERIFIED_CONSULT
lazy from modelyard_cli.session import run_and_exit


def ask(
    prompt: options.Prompt,
    model: options.Model = None,
    files: options.Files = None,
    repo: options.Repo = None,
    continue_from: Annotated[
        str | None, typer.Option("--continue", metavar="RUN", help="An earlier consult.")
    ] = None,
    effort: options.Effort = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The longest answer.")] = None,
    task_type: options.TaskType = None,
    complexity: options.Complexity = None,
    agent: options.Agent = None,
    verify: options.Verify = False,
    criteria: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What to verify it against.")
    ] = None,
    verifier: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model that verifies.")
    ] = None,
    max_iterations: Annotated[
        int | None, typer.Option(metavar="N", help="Tries to pass; up to 5.")
    ] = None,
    unattended: options.Unattended = True,
    local_only: options.LocalOnly = None,
    max_cost: options.MaxCost = None,
    deadline: options.Deadline = None,
    background: options.Background = False,
    idempotency_key: options.IdempotencyKey = None,
    as_json: options.AsJson = False,
) -> None:
    """Ask a model one question."""
    fields = {
        "prompt": options.text_of(prompt),
        "files": files,
        "repo_path": options.absolute(repo),
        "model": model,
        "continue_from": continue_from,
        "effort": effort,
        "max_tokens": max_tokens,
        "task_type": task_type,
        "complexity": complexity,
        "agent": agent,
        "unattended": unattended,
        "local_only": local_only,
        "max_cost_usd": max_cost,
        "deadline_s": deadline,
        "background": background,
        "idempotency_key": idempotency_key,
    }
    checks = {
        "verification_criteria": criteria,
        "verify_with": verifier,
        "max_iterations": max_iterations,
    }
    if verify or any(value is not None for value in checks.values()):
        run_and_exit(VERIFIED_CONSULT, _for_verified_consult(fields) | checks, as_json=as_json)
    run_and_exit(CONSULT, fields, as_json=as_json)


def _for_verified_consult(fields: dict[str, Any]) -> dict[str, Any]:
    """A consult's fields under a verified consult's names. Those that it lacks are refused."""
    unsupported = {
        "continue_from": "--continue",
        "max_tokens": "--max-tokens",
        "repo_path": "--repo",
        "task_type": "--type",
        "complexity": "--complexity",
    }
    for name, option in unsupported.items():
        if fields.pop(name) is not None:
            raise InvalidRequest(f"{option} does not go with --verify; drop one of them")
    renamed = {"model": "execute_with", "agent": "agent_template"}
    return {renamed.get(name, name): value for name, value in fields.items()}
