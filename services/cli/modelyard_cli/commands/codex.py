"""`modelyard codex`: jobs in a repository, and the slash commands that start them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from modelyard_cli import options
lazy from modelyard.operations.registry import CODEX_ADVERSARIAL_REVIEW, CODEX_RESCUE, CODEX_REVIEW
lazy from modelyard_cli.session import run_and_exit
lazy from modelyard_cli.slash_commands import install

app = typer.Typer(help="Have Codex review or rescue work in a repository.", no_args_is_help=True)

Model = Annotated[
    str | None, typer.Option("--model", "-m", metavar="MODEL", help="One of Codex's.")
]
Effort = Annotated[
    str | None, typer.Option(metavar="LEVEL", help="none, minimal, low, medium, high or xhigh.")
]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="For the call to Codex; up to 600.")
]


@app.command()
def review(
    repo: options.RepoOrHere = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Review the branch against this.")
    ] = None,
    scope: Annotated[
        str | None, typer.Option("--scope", metavar="SCOPE", help="auto, working-tree or branch.")
    ] = None,
    adversarial: Annotated[bool, typer.Option("--adversarial", help="Attack the design.")] = False,
    focus: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What to attack; implies --adversarial.")
    ] = None,
    model: Model = None,
    effort: Effort = None,
    timeout: Timeout = None,
    background: options.Background = False,
    as_json: options.AsJson = False,
) -> None:
    """Review the uncommitted changes or, if there are none, the branch."""
    fields: dict[str, Any] = {"base": base, "scope": scope, "model": model, "effort": effort}
    fields |= _job_fields(repo, timeout, background)
    if adversarial or focus:
        run_and_exit(CODEX_ADVERSARIAL_REVIEW, fields | {"focus": focus}, as_json=as_json)
    run_and_exit(CODEX_REVIEW, fields, as_json=as_json)


@app.command()
def rescue(
    prompt: options.Prompt,
    repo: options.RepoOrHere = None,
    write: Annotated[bool, typer.Option("--write", help="Let it edit the working tree.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the last thread.")] = False,
    model: Model = None,
    effort: Effort = None,
    timeout: Timeout = None,
    background: options.Background = False,
    as_json: options.AsJson = False,
) -> None:
    """Hand Codex a problem in a repository."""
    fields = {"write": write, "resume": resume, "model": model, "effort": effort}
    fields |= _job_fields(repo, timeout, background) | {"prompt": options.text_of(prompt)}
    run_and_exit(CODEX_RESCUE, fields, as_json=as_json)


@app.command()
def install_commands(
    project: Annotated[bool, typer.Option("--project", help="Under ./.claude, not ~.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Install the six /cdx: slash commands for Claude Code."""
    for path in install(project=project, force=force):
        typer.echo(f"/cdx:{path.stem}  {path}")


def _job_fields(repo: Path | None, timeout_s: float | None, background: bool) -> dict[str, Any]:
    return {
        "repo_path": options.absolute(repo),
        "timeout_ms": None if timeout_s is None else round(timeout_s * 1000),
        "background": background,
    }
