"""The result of a council consult. Its status says how much of the council stands behind it."""

from typing import Literal, Self

from pydantic import BaseModel

from modelyard.base.validation import omitted_if
from modelyard.catalog.council import TierName
from modelyard.workflows.council.ballots import Ranking
from modelyard.workflows.council.dissent import Dissent
from modelyard.workflows.council.jury import JuryVerdict
from modelyard.workflows.council.responses import MemberResponse, MemberStatus
from modelyard.workflows.council.state import CouncilState, FailedMember
from modelyard.workflows.council.usage import CouncilUsage

SynthesisType = Literal["full", "partial", "stage1_only", "single_model_raw", "none"]


class CouncilStatus(BaseModel):
    """How complete a council was: who responded, and whether review and synthesis happened."""

    status: Literal["complete", "partial", "failed"]
    synthesis_type: SynthesisType
    models_responded: int
    models_requested: int
    peer_review: bool
    tier: TierName
    failed_models: list[FailedMember]

    @classmethod
    def of(cls, council: CouncilState, tier: TierName, *, chaired: bool) -> Self:
        responded = len(council.drafts)
        kind = _synthesis_type(council, chaired)
        status: Literal["complete", "partial", "failed"]
        if kind == "full" and not council.failed_members:
            status = "complete"
        else:
            status = "partial" if responded else "failed"
        return cls(
            status=status,
            synthesis_type=kind,
            models_responded=responded,
            models_requested=len(council.draft_calls),
            # A raw draft has had no review's corrections, however it was ranked.
            peer_review=kind == "full",
            tier=tier,
            failed_models=council.failed_members,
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


class AuditedResult(BaseModel):
    """A result that holds the hash of its run's transcript, so that both are written together."""

    integrity_hash: str = omitted_if("")


class IncompleteCouncil(AuditedResult, CouncilStatus):
    """What is returned in place of a partial answer, when the caller asked for an error."""

    error: Literal["council_incomplete"]
    rankings: list[Ranking]
    usage: CouncilUsage
    warning: str
    hint: str


class ResponseView(BaseModel):
    """One member's draft or review, as a result shows it."""

    model: str
    status: MemberStatus
    latency_ms: int
    text: str
    labels: dict[str, str]

    @classmethod
    def of(cls, response: MemberResponse) -> Self:
        return cls(
            model=response.member,
            status=response.status,
            latency_ms=response.latency_ms,
            text=response.text if response.status == "ok" else "",
            labels=response.meta.labels,
        )


class CouncilDetails(BaseModel):
    """Every draft and review, for a caller who asked for details."""

    drafts: list[ResponseView]
    reviews: list[ResponseView]


class CouncilAnswer(AuditedResult, CouncilStatus):
    """A council's answer, with its rankings, its usage and any verdict or dissent."""

    title: str
    notes: list[str]
    answer: str | None
    answered_by: str | None
    raw_drafts: dict[str, str]
    evidence_notes: list[str]
    verdict: JuryVerdict | None
    dissent: list[Dissent] | None
    dissent_note: str | None
    rankings: list[Ranking]
    usage: CouncilUsage
    details: CouncilDetails | None


def _synthesis_type(council: CouncilState, chaired: bool) -> SynthesisType:
    if not chaired:
        return "single_model_raw" if council.drafts else "none"
    if council.peer_review:
        return "full"
    return "partial" if len(council.drafts) > 1 else "stage1_only"
