"""A commit review's result, in each form that `modelyard gate` prints."""

import json
import re

from modelyard.domain.views import RunView
from modelyard.render.commit_review import (
    REVIEW_TITLE,
    describe_finding,
    review_caveats,
    review_metrics,
    review_summary,
)
from modelyard.workflows.commit_review.result import ReviewResult
from modelyard_cli.gate_sarif import sarif_of
from modelyard_cli.output import print_out, sanitize

# A CI runner obeys `##[name]` and `##vso[name]` anywhere in a log, and `::name` at a line's start.
_RUNNER_COMMAND = re.compile(r"#(?=#\w*\[)|^[^\S\n]*:(?=:)", re.MULTILINE)


def print_report(run: RunView, form: str) -> None:
    result = ReviewResult.model_validate(run.result)
    match form:
        case "json":
            print_out(json.dumps(run.result, indent=2))
        case "sarif":
            print_out(json.dumps(sarif_of(result), indent=2))
        case "markdown":
            print_out(_for_a_log(review_summary(run)))
        case _:
            print_out(_for_a_log(_text(result)))


def _text(result: ReviewResult) -> str:
    """The report as plain text. Each line has a label of ours, so no model's text poses as one."""
    coverage = result.coverage
    facts = [
        *review_metrics(result).items(),
        *(("Finding", describe_finding(each)) for each in result.findings),
        ("Reviewed", ", ".join(coverage.reviewed) or "nothing"),
        *(("Left out", f"{each.path} ({each.reason})") for each in coverage.omitted),
        *(("Note", note) for note in review_caveats(result)),
        ("Rationale", result.rationale),
        ("Usage", str(result.usage.total)),
    ]
    lines = (f"{name:16}{' '.join(fact.split())}" for name, fact in facts if fact)
    return "\n".join([f"{REVIEW_TITLE}: {result.verdict.upper()}", *lines])


def _for_a_log(text: str) -> str:
    """Text in which a CI runner will find no command to obey."""
    return _RUNNER_COMMAND.sub(r"\g<0> ", sanitize(text))
