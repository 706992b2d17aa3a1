"""The result of a consultation. Its status says how much of the council stands behind it."""

from typing import Literal, Self

from pydantic import BaseModel

from modelyard.catalog.council import TierName
from modelyard.workflows.council.ballots import Standing
from modelyard.workflows.council.dissent import Dissent
from modelyard.workflows.council.jury import JuryVerdict
from modelyard.workflows.council.minutes import Absence, Minutes
from modelyard.workflows.council.speeches import MemberStatus, Speech
from modelyard.workflows.council.usage import Usage

SynthesisType = Literal["full", "partial", "stage1_only", "single_model_raw", "none"]


class CouncilStatus(BaseModel):
    status: Literal["complete", "partial", "failed"]
    synthesis_type: SynthesisType
    models_responded: int
    models_requested: int
    peer_review: bool
    tier: TierName
    failed_models: list[Absence]

    @classmethod
    def of(cls, minutes: Minutes, tier: TierName, *, chaired: bool) -> Self:
        responded, kind = len(minutes.drafts), _synthesis_type(minutes, chaired)
        whole = kind == "full" and not minutes.absences
        return cls(
            status="complete" if whole else "partial" if responded else "failed",
            synthesis_type=kind,
            models_responded=responded,
            models_requested=len(minutes.draft_calls),
            # A raw draft has had no review's corrections, however it was ranked.
            peer_review=kind == "full",
            tier=tier,
            failed_models=minutes.absences,
        )

    def heading(self, answered_by: str | None) -> str:
        responded, requested = self.models_responded, self.models_requested
        if self.status == "failed":
            return "Council Failed"
        if self.status == "complete":
            return "Chairman's Synthesis"
        match self.synthesis_type:
            case "full":
                return f"Chairman's Synthesis — {responded} of {requested} models"
            case "single_model_raw":
                return (
                    f"Single-model response from {answered_by} — council incomplete "
                    f"({responded}/{requested}), chairman unavailable"
                )
            case "none":
                return f"Raw council responses — {responded} of {requested} models, no synthesis"
            case _:
                return f"Partial synthesis — {responded} of {requested} models, no peer review"


class Said(BaseModel):
    model: str
    status: MemberStatus
    latency_ms: int
    text: str
    labels: dict[str, str]

    @classmethod
    def of(cls, speech: Speech) -> Self:
        return cls(
            model=speech.member,
            status=speech.status,
            latency_ms=speech.latency_ms,
            text=speech.text if speech.status == "ok" else "",
            labels=speech.record.labels,
        )


class Details(BaseModel):
    drafts: list[Said]
    reviews: list[Said]


class CouncilAnswer(CouncilStatus):
    title: str
    notes: list[str]
    answer: str | None
    answered_by: str | None
    raw_drafts: dict[str, str]
    evidence_notes: list[str]
    verdict: JuryVerdict | None
    dissent: list[Dissent] | None
    dissent_note: str | None
    rankings: list[Standing]
    usage: Usage
    details: Details | None


def _synthesis_type(minutes: Minutes, chaired: bool) -> SynthesisType:
    if not chaired:
        return "single_model_raw" if minutes.drafts else "none"
    if minutes.peer_review:
        return "full"
    return "partial" if len(minutes.drafts) > 1 else "stage1_only"
