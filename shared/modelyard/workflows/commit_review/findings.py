"""Read a commit review's replies: the members' rubric scores, and the chairman's findings."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, get_args

from pydantic import BaseModel

from modelyard.catalog.council import Dimension
from modelyard.workflows.json_replies import (
    UnusableReply,
    Vote,
    number_in,
    own_object,
    text_in,
    vote_in,
)

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
RUBRIC_FORM = '"rubric_scores": {' + ", ".join(f'"{name}": N' for name in DIMENSIONS) + "}"

Scores = dict[Dimension, float | None]

# Polish cannot make up for being wrong: accuracy under the first caps the total at the second.
_ACCURACY_CAPS = ((5, 4.0), (7, 7.0))

Severity = Literal["critical", "major", "minor", "info"]

# Any other word is taken as critical: a blocker must not pass for want of the right one.
_MILDER: frozendict[str, Severity] = frozendict(
    {
        **dict.fromkeys(["major", "medium", "moderate", "warning"], "major"),
        **dict.fromkeys(["minor", "low", "nit"], "minor"),
        **dict.fromkeys(["info", "informational", "note"], "info"),
    }
)
_LINE = re.compile(r"[:#, (]+(?:L|lines? )?(\d{1,9})", re.IGNORECASE)


def read_scores(reply: str, shown: str) -> Scores:
    written = {}
    with suppress(UnusableReply):
        if isinstance(found := own_object(reply, "rubric_scores", shown)["rubric_scores"], dict):
            written = found
    return {name: number_in(written.get(name), 0, 10) for name in DIMENSIONS}


def mean_scores(given: Sequence[Scores]) -> Scores:
    """The mean score on each dimension. A dimension that nobody scored stays null."""
    means: Scores = {}
    for name in DIMENSIONS:
        values = [score for scores in given if (score := scores[name]) is not None]
        means[name] = round(fmean(values), 2) if values else None
    return means


def weighted_total(scores: Scores, weights: Mapping[Dimension, float]) -> float | None:
    """The weighted mean of the scores, capped by a low accuracy. None if accuracy is unscored."""
    known = {name: score for name, score in scores.items() if score is not None}
    if "accuracy" not in known:
        return None
    total = fmean(known.values(), [weights[name] for name in known])
    caps = (cap for bar, cap in _ACCURACY_CAPS if known["accuracy"] < bar)
    return round(min([total, *caps]), 2)


class Finding(BaseModel):
    """A defect that the chairman reports, with its place in the reviewed files."""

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
    """The chairman's decision on whether the files bear out an item of blocking evidence."""

    confirmed: bool | None
    rationale: str


@dataclass(frozen=True)
class ChairmanReport:
    """The chairman's parsed reply: its findings, its own vote, and its view of the evidence."""

    findings: list[Finding]
    vote: Vote | None
    confidence: float | None
    rationale: str
    # By evidence id; None if the chairman's account of the evidence is malformed.
    dispositions: dict[str, Disposition] | None


def read_report(reply: str, shown: str, line_counts: Mapping[str, int]) -> ChairmanReport:
    found = own_object(reply, "findings", shown)
    if not isinstance(found["findings"], list):
        raise UnusableReply('its "findings" is not a list')
    return ChairmanReport(
        findings=[_finding(each, line_counts) for each in found["findings"]],
        vote=vote_in(found.get("verdict")),
        confidence=number_in(found.get("confidence"), 0, 1),
        rationale=text_in(found.get("rationale")),
        dispositions=_dispositions(found.get("evidence", [])),
    )


def _finding(written: Any, line_counts: Mapping[str, int]) -> Finding:
    if not (isinstance(written, dict) and (description := text_in(written.get("description")))):
        raise UnusableReply('one of its "findings" is not an object with a "description"')
    location = text_in(written.get("location"))
    dimension = text_in(written.get("dimension"))
    path, line = _file_and_line(location.removeprefix("./"), line_counts)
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


def _file_and_line(location: str, line_counts: Mapping[str, int]) -> tuple[str | None, int | None]:
    for path in sorted(line_counts, key=len, reverse=True):
        rest = location.removeprefix(path)
        if rest != location and rest[:1] in ":#, (":
            line = _LINE.match(rest)
            return path, int(line[1]) if line else None
    return None, None


def _dispositions(written: Any) -> dict[str, Disposition] | None:
    if not (isinstance(written, list) and all(isinstance(each, dict) for each in written)):
        return None
    return {text_in(each.get("evidence_id")): _disposition(each) for each in written}


def _disposition(written: Mapping[str, Any]) -> Disposition:
    confirmed = written.get("confirmed")
    return Disposition(
        confirmed=confirmed if isinstance(confirmed, bool) else None,
        rationale=text_in(written.get("rationale")),
    )
