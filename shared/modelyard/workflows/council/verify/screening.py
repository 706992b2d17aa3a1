"""One quick model may pass a small, safe change without the council."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from modelyard.workflows.council.evidence import Exhibit
from modelyard.workflows.council.minutes import failures_of
from modelyard.workflows.council.speeches import Speech
from modelyard.workflows.council.verify.dossier import Dossier, Scope
from modelyard.workflows.council.verify.rubric import Scores, read_scores

_SENSITIVE_PATH = re.compile(r"auth|secur|crypt|payment|billing|login|passw|secret", re.IGNORECASE)
_SECURITY_FOCUS = re.compile(r"secur|vulnerab|auth|crypt|inject", re.IGNORECASE)


class Screening(BaseModel):
    mode: Literal["shadow", "active"]
    decision: Literal["ineligible", "error", "to_council", "pass"]
    reason: str
    model: str | None = None
    scores: Scores | None = None
    confidence: float | None = None

    @property
    def settles_it(self) -> bool:
        return self.mode == "active" and self.decision == "pass"


def why_ineligible(scope: Scope, dossier: Dossier, evidence: Sequence[Exhibit]) -> str | None:
    if any(each.blocks for each in evidence):
        return "there is blocking evidence"
    if _SECURITY_FOCUS.search(scope.rubric_focus):
        return "the focus is security"
    if sensitive := next(filter(_SENSITIVE_PATH.search, dossier.coverage.reviewed), None):
        return f"{sensitive} is a sensitive path"
    if dossier.file_chars >= scope.rules.screen_max_chars:
        return f"the files have {scope.rules.screen_max_chars:,} characters or more"
    return "coverage is incomplete" if dossier.gaps else None


def screening_of(
    scope: Scope, ineligible: str | None, calls: Sequence[Speech], shown: str
) -> Screening | None:
    if (mode := scope.rules.screening) == "off":
        return None
    if not calls:
        return Screening(mode=mode, decision="ineligible", reason=ineligible or "nothing was run")
    (call,) = calls
    screening = Screening(mode=mode, decision="error", reason="", model=call.member)
    if call.status != "ok":
        (screening.reason,) = failures_of(calls, "scores")
        return screening
    screening.scores = read_scores(call.text, shown)
    given = [score for score in screening.scores.values() if score is not None]
    if len(given) < len(screening.scores):
        screening.reason = "it did not score every dimension"
        return screening
    needed = max(scope.rules.screen_min_score / 10, scope.confidence_threshold)
    screening.confidence = round(min(given) / 10, 3)
    screening.decision = "pass" if screening.confidence >= needed else "to_council"
    screening.reason = f"its lowest score is {min(given):g}, and {needed * 10:g} is needed"
    return screening
