"""A verification as SARIF 2.1.0, for code-scanning tools."""

import re
from urllib.parse import quote

from modelyard import __version__
from modelyard.operations.council.verify_text import caveats, describe
from modelyard.runs.model import Json
from modelyard.workflows.council.verify.findings import Finding, Severity
from modelyard.workflows.council.verify.result import VerifyResult

_LEVELS: dict[Severity, str] = {
    "critical": "error",
    "major": "warning",
    "minor": "note",
    "info": "note",
}
_LINK_MARK = re.compile(r"[\\\[\]]")


def sarif_of(result: VerifyResult) -> Json:
    rules = sorted(set(map(_rule, result.findings)))
    # An empty list of results says "all clear", which an unclear verdict has not earned.
    unclear = result.verdict == "unclear"
    notifications = [("error", result.rationale)] if unclear else []
    notifications += (("warning", caveat) for caveat in caveats(result))
    invocation = {
        "executionSuccessful": not unclear,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notifications
        ],
    }
    driver = {"name": "Modelyard", "version": __version__, "rules": [{"id": id} for id in rules]}
    facts = {"verification_id", "verdict", "unclear_reason", "error", "confidence", "snapshot_id"}
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "properties": result.model_dump(include=facts),
    }
    if result.findings or not unclear:
        run["results"] = [_result(each, result) for each in result.findings]
    return {"version": "2.1.0", "runs": [run]}


def _rule(finding: Finding) -> str:
    return f"council/{finding.dimension or 'general'}"


def _result(finding: Finding, result: VerifyResult) -> Json:
    # GitHub refuses a result with no location, so one about the whole change gets its first file.
    path = finding.path or result.expanded_paths[0]
    place = {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": finding.line or 1}}
    return {
        "ruleId": _rule(finding),
        "level": _LEVELS[finding.severity],
        "message": _message(describe(finding)),
        "locations": [{"physicalLocation": place}],
    }


def _message(text: str) -> Json:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    unlinked = _LINK_MARK.sub(r"\\\g<0>", " ".join(text.split()))
    return {"text": unlinked.replace("{", "{{").replace("}", "}}")}
