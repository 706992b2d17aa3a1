"""A verification in each form that the gate prints."""

import json
import re

from modelyard.operations.council import verify_text
from modelyard.runs.views import RunView
from modelyard.workflows.council.verify.result import VerifyResult
from modelyard_cli.gate_sarif import sarif_of
from modelyard_cli.output import inert, say

# A CI runner obeys `##[name]` and `##vso[name]` anywhere in a log, and `::name` at a line's start.
_RUNNER_COMMAND = re.compile(r"#(?=#\w*\[)|^[^\S\n]*:(?=:)", re.MULTILINE)


def say_report(run: RunView, form: str) -> None:
    result = VerifyResult.model_validate(run.result)
    match form:
        case "json":
            say(json.dumps(run.result, indent=2))
        case "sarif":
            say(json.dumps(sarif_of(result), indent=2))
        case "markdown":
            say(_for_a_log(verify_text.summary(run)))
        case _:
            say(_for_a_log(_text(result)))


def _text(result: VerifyResult) -> str:
    """Each line begins with a label of ours, so no text of a model's can pose as one."""
    coverage = result.coverage
    facts = [
        *verify_text.metrics(result).items(),
        *(("Finding", verify_text.describe(each)) for each in result.findings),
        ("Reviewed", ", ".join(coverage.reviewed) or "nothing"),
        *(("Left out", f"{each.path} ({each.reason})") for each in coverage.omitted),
        *(("Note", note) for note in verify_text.caveats(result)),
        ("Rationale", result.rationale),
        ("Usage", str(result.usage.total)),
    ]
    lines = (f"{name:16}{' '.join(fact.split())}" for name, fact in facts if fact)
    return "\n".join([f"{verify_text.TITLE}: {result.verdict.upper()}", *lines])


def _for_a_log(text: str) -> str:
    return _RUNNER_COMMAND.sub(r"\g<0> ", inert(text))
