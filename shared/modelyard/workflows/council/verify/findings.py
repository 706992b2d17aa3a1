"""Read the chairman's report. Only its structured fields count, never its words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from modelyard.catalog.council import Dimension
from modelyard.workflows.council.replies import (
    Unreadable,
    Vote,
    number_in,
    own_object,
    text_in,
    vote_in,
)
from modelyard.workflows.council.verify.rubric import DIMENSIONS

Severity = Literal["critical", "major", "minor", "info"]

# Any other word is taken as critical: a blocker must not pass for want of the right one.
_MILDER: dict[str, Severity] = {
    **dict.fromkeys(["major", "medium", "moderate", "warning"], "major"),
    **dict.fromkeys(["minor", "low", "nit"], "minor"),
    **dict.fromkeys(["info", "informational", "note"], "info"),
}
_LINE = re.compile(r"[:#, (]+(?:L|lines? )?(\d{1,9})", re.IGNORECASE)


class Finding(BaseModel):
    severity: Severity
    description: str
    location: str | None
    dimension: Dimension | None
    # What `location` names in the snapshot.
    path: str | None
    line: int | None
    location_not_in_snapshot: bool


@dataclass(frozen=True)
class Disposition:
    confirmed: bool | None
    rationale: str


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    vote: Vote | None
    confidence: float | None
    rationale: str
    # By evidence id; None if the chairman's account of the evidence is malformed.
    dispositions: dict[str, Disposition] | None


def read_report(reply: str, shown: str, line_counts: Mapping[str, int]) -> Report:
    found = own_object(reply, "findings", shown)
    if not isinstance(found["findings"], list):
        raise Unreadable('its "findings" is not a list')
    return Report(
        findings=[_finding(each, line_counts) for each in found["findings"]],
        vote=vote_in(found.get("verdict")),
        confidence=number_in(found.get("confidence"), 0, 1),
        rationale=text_in(found.get("rationale")),
        dispositions=_dispositions(found.get("evidence", [])),
    )


def _finding(written: Any, line_counts: Mapping[str, int]) -> Finding:
    if not (isinstance(written, dict) and (description := text_in(written.get("description")))):
        raise Unreadable('one of its "findings" is not an object with a "description"')
    location, dimension = text_in(written.get("location")), text_in(written.get("dimension"))
    path, line = _place(location.removeprefix("./"), line_counts)
    is_past_the_end = path is not None and line is not None and not 0 < line <= line_counts[path]
    return Finding(
        severity=_MILDER.get(text_in(written.get("severity")).lower(), "critical"),
        description=description,
        location=location or None,
        dimension=next((name for name in DIMENSIONS if name == dimension.lower()), None),
        path=path,
        line=None if is_past_the_end else line,
        location_not_in_snapshot=bool(location) and (path is None or is_past_the_end),
    )


def _place(location: str, line_counts: Mapping[str, int]) -> tuple[str | None, int | None]:
    for path in sorted(line_counts, key=len, reverse=True):
        rest = location.removeprefix(path)
        if rest != location and rest[:1] in ":#, (":
            line = _LINE.match(rest)
            return path, int(line[1]) if line else None
    return None, None


def _dispositions(written: Any) -> dict[str, Disposition] | None:
    if not (isinstance(written, list) and all(isinstance(each, dict) for each in written)):
        return None
    return {
        text_in(each.get("evidence_id")): Disposition(
            confirmed if isinstance(confirmed := each.get("confirmed"), bool) else None,
            text_in(each.get("rationale")),
        )
        for each in written
    }
