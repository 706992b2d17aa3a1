"""A commit review's result as SARIF 2.1.0, for code-scanning tools."""

import re
from urllib.parse import quote

from modelyard import __version__
from modelyard.base.validation import Json
from modelyard.render.commit_review import describe_finding, review_caveats
from modelyard.workflows.commit_review.findings import Finding, Severity
from modelyard.workflows.commit_review.result import ReviewResult

_LEVELS: frozendict[Severity, str] = frozendict(
    {
        "critical": "error",
        "major": "warning",
        "minor": "note",
        "info": "note",
    }
)
_LINK_MARK = re.compile(r"[\\\[\]]")


def sarif_of(result: ReviewResult) -> Json:
    rules = sorted(set(map(_rule, result.findings)))
    # An empty list of results says "all clear", which an unclear verdict has not earned.
    unclear = result.verdict == "unclear"
    notifications = [("error", result.rationale)] if unclear else []
    notifications += (("warning", caveat) for caveat in review_caveats(result))
    invocation = {
        "executionSuccessful": not unclear,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notifications
        ],
    }

    driver = {
        "name": "Modelyard",
        "version": __version__,
        "rules": [{"id": rule} for rule in rules],
    }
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


def _result(finding: Finding, result: ReviewResult) -> Json:
    # GitHub refuses a result with no location, so one about the whole change gets its first file.
    path = finding.path or result.expanded_paths[0]
    place = {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": finding.line or 1}}
    return {
        "ruleId": _rule(finding),
        "level": _LEVELS[finding.severity],
        "message": _message(describe_finding(finding)),
        "locations": [{"physicalLocation": place}],
    }


def _message(text: str) -> Json:
    """Text as a SARIF message, escaped: brackets would make a link, and braces a placeholder."""
    unlinked = _LINK_MARK.sub(r"\\\g<0>", " ".join(text.split()))
    return {"text": unlinked.replace("{", "{{").replace("}", "}}")}
