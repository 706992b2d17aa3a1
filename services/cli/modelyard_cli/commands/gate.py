"""`modelyard gate`: run a commit review, and give its verdict as the exit code."""

from enum import IntEnum, StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from modelyard.base.errors import InvalidRequest, ModelyardError
from modelyard_cli import options
from modelyard_cli.options import evidence_in
lazy from modelyard.operations.registry import VERIFY
lazy from modelyard.workflows.commit_review.input import NOTHING_TO_REVIEW
lazy from modelyard.workflows.commit_review.result import ReviewResult
lazy from modelyard_cli.gate_reports import print_report
lazy from modelyard_cli.output import print_err
lazy from modelyard_cli.session import in_session


class GateExit(IntEnum):
    """The exit codes of `modelyard gate`, which differ from those of other commands."""

    PASS = 0
    FAIL = 1
    UNCLEAR = 2  # or any error, which must never read as a verdict
    NOTHING_TO_REVIEW = 3


class Format(StrEnum):
    """The forms in which the report can be printed."""

    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    SARIF = "sarif"


def gate(
    snapshot: Annotated[str, Option(metavar="SHA", help="The commit to verify.")],
    # An option takes one value, so the rest of `--file-paths a b c` arrives here.
    more_paths: Annotated[list[str] | None, Argument(metavar="PATH", hidden=True)] = None,
    file_paths: Annotated[
        list[str] | None,
        Option(metavar="PATH...", help="From the repository's top. Default: the changed files."),
    ] = None,
    tier: options.Tier = "balanced",
    rubric_focus: Annotated[
        str | None, Option(metavar="TEXT", help="Such as Security or Performance.")
    ] = None,
    confidence_threshold: Annotated[
        float, Option(metavar="N", help="The least that a pass needs, from 0 to 1.")
    ] = 0.7,
    evidence: options.Evidence = None,
    repo: options.RepoOrHere = None,
    output_format: Annotated[
        Format, Option(metavar="FORMAT", help="text, json, markdown or sarif.")
    ] = Format.TEXT,
    local_only: options.LocalOnly = None,
    max_cost: options.MaxCost = None,
    deadline: options.Deadline = None,
    as_json: options.AsJson = False,
) -> None:
    """Have a council review a commit. Exits 0 pass, 1 fail, 2 unclear, 3 nothing to review."""
    try:
        if more_paths and not file_paths:
            raise InvalidRequest("put --file-paths before the paths to review")
        fields = {
            "snapshot_id": snapshot,
            "target_paths": file_paths and [*file_paths, *(more_paths or ())],
            "tier": tier,
            "rubric_focus": rubric_focus,
            "confidence_threshold": confidence_threshold,
            "evidence": evidence_in(evidence),
            "repo_path": options.absolute(repo),
            "for_gate": True,
            "local_only": local_only,
            "max_cost_usd": max_cost,
            "deadline_s": deadline,
        }
        run = in_session(lambda session: session.run(VERIFY, **fields))
        if run.result is None:
            raise ModelyardError(run.error.message if run.error else f"the run is {run.status}")
    except ModelyardError as error:
        print_err(f"modelyard: {error}")
        raise typer.Exit(GateExit.UNCLEAR) from None

    print_report(run, Format.JSON if as_json else output_format)
    result = ReviewResult.model_validate(run.result)
    if result.error == NOTHING_TO_REVIEW:
        raise typer.Exit(GateExit.NOTHING_TO_REVIEW)
    raise typer.Exit(GateExit(result.exit_code))
