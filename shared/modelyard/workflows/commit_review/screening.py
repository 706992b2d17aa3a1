"""Screening: one quick model scores a small, safe change, and may pass it without the council."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from modelyard.workflows.commit_review.findings import Scores, read_scores
from modelyard.workflows.commit_review.input import ReviewInput, ReviewOptions
from modelyard.workflows.council.evidence import SelectedEvidence
from modelyard.workflows.council.responses import MemberResponse
from modelyard.workflows.council.state import failures_of

_SENSITIVE_PATH = re.compile(r"auth|secur|crypt|payment|billing|login|passw|secret", re.IGNORECASE)
_SECURITY_FOCUS = re.compile(r"secur|vulnerab|auth|crypt|inject", re.IGNORECASE)


class Screening(BaseModel):
    """The outcome of screening. In shadow mode it is recorded, but the council still decides."""

    mode: Literal["shadow", "active"]
    decision: Literal["ineligible", "error", "to_council", "pass"]
    reason: str
    model: str | None = None
    scores: Scores | None = None
    confidence: float | None = None

    @property
    def is_final(self) -> bool:
        return self.mode == "active" and self.decision == "pass"


def why_ineligible(
    options: ReviewOptions, review_input: ReviewInput, evidence: Sequence[SelectedEvidence]
) -> str | None:
    if any(each.blocks for each in evidence):
        return "there is blocking evidence"
    if _SECURITY_FOCUS.search(options.rubric_focus):
        return "the focus is security"
    if sensitive := next(filter(_SENSITIVE_PATH.search, review_input.coverage.reviewed), None):
        return f"{sensitive} is a sensitive path"
    if review_input.file_chars >= options.rules.screen_max_chars:
        return f"the files have {options.rules.screen_max_chars:,} characters or more"
    return "coverage is incomplete" if review_input.gaps else None


def screening_of(
    options: ReviewOptions, ineligible: str | None, calls: Sequence[MemberResponse], shown: str
) -> Screening | None:
    if (mode := options.rules.screening) == "off":
        return None
    if not calls:
        return Screening(mode=mode, decision="ineligible", reason=ineligible or "nothing was run")

    (call,) = calls
    screening = Screening(mode=mode, decision="error", reason="", model=call.member)
    if call.status != "ok":
        (screening.reason,) = failures_of(calls, "scores")
        return screening
    if call.cut_short:
        screening.reason = "it ran out of tokens"
        return screening
    screening.scores = read_scores(call.text, shown)
    given = [score for score in screening.scores.values() if score is not None]
    if len(given) < len(screening.scores):
        screening.reason = "it did not score every dimension"
        return screening

    needed = max(options.rules.screen_min_score / 10, options.confidence_threshold)
    screening.confidence = round(min(given) / 10, 3)
    screening.decision = "pass" if screening.confidence >= needed else "to_council"
    screening.reason = f"its lowest score is {min(given):g}, and {needed * 10:g} is needed"
    return screening
