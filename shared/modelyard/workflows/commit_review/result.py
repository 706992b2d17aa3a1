"""The result of a commit review, and its parts."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from modelyard.catalog.council import TierName
from modelyard.workflows.commit_review.findings import ChairmanReport, Finding, Scores
from modelyard.workflows.commit_review.input import Coverage
from modelyard.workflows.commit_review.screening import Screening
from modelyard.workflows.commit_review.verdict import RetryHint, Source, UnclearReason, Verdict
from modelyard.workflows.council.ballots import Ranking
from modelyard.workflows.council.evidence import SelectedEvidence, Strength
from modelyard.workflows.council.result import AuditedResult
from modelyard.workflows.council.state import FailedMember
from modelyard.workflows.council.usage import CouncilUsage

EXIT_CODES: frozendict[Verdict, int] = frozendict({"pass": 0, "fail": 1, "unclear": 2})

EvidenceStatus = Literal[
    "acknowledged",
    "confirmed",
    "rejected",
    "unresolved",
    "not_reviewed_due_to_budget",
    "parser_error",
]
VerdictParse = Literal["ok", "repaired", "error", "absent"]


class EvidenceSummary(BaseModel):
    """What the review made of one item of evidence."""

    evidence_id: str
    request_index: int
    source: str
    strength: Strength
    status: EvidenceStatus
    council_confirmed: bool | None = None
    council_rationale: str | None = None

    @classmethod
    def of(
        cls, selected: SelectedEvidence, report: ChairmanReport | None, parse: VerdictParse
    ) -> Self:
        summary = cls.model_validate(selected.model_dump() | {"status": "unresolved"})
        if not selected.kept:
            summary.status = "not_reviewed_due_to_budget"
        elif parse == "error" or (report and selected.blocks and report.dispositions is None):
            summary.status = "parser_error"
        elif report and not selected.blocks:
            summary.status = "acknowledged"
        elif report and (disposition := (report.dispositions or {}).get(selected.evidence_id)):
            summary.council_confirmed = disposition.confirmed
            summary.council_rationale = disposition.rationale
            if disposition.confirmed is not None:
                summary.status = "confirmed" if disposition.confirmed else "rejected"
        return summary


class Timing(BaseModel):
    """How long the review took, in all and by stage, and how long it was allowed."""

    elapsed_s: float
    deadline_s: float
    stages_s: dict[str, float]


class InputMetrics(BaseModel):
    """The size of what was reviewed, against the tier's limit, and what reviewing it used."""

    files: int
    file_chars: int
    evidence_chars: int
    prompt_chars: int
    tier_max_chars: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Diagnostics(BaseModel):
    """Where the verdict came from, and whether the chairman's reply could be read."""

    verdict_source: Source
    findings_source: Literal["structured", "none"]
    verdict_parse: VerdictParse
    chairman_vote_overruled: bool


class ReviewResult(AuditedResult):
    """A commit review's verdict, with the findings, scores and coverage behind it."""

    # A refusal adds facts of its own, such as `unresolved_paths`.
    model_config = ConfigDict(extra="allow")

    verification_id: str
    verdict: Verdict
    exit_code: int
    unclear_reason: UnclearReason | None
    error: str | None
    confidence: float
    confidence_calibrated: float
    rationale: str
    notes: list[str]
    retry_hint: RetryHint | None
    blocking_issues: list[Finding]
    findings: list[Finding]
    rubric_scores: Scores
    rubric_total: float | None
    snapshot_id: str
    tier: TierName
    chairman: str | None
    peer_review: bool
    failed_models: list[FailedMember]
    rankings: list[Ranking]
    partial: bool
    timeout_fired: bool
    completed_stages: list[str]
    coverage: Coverage
    expanded_paths: list[str]
    expansion_warnings: list[str]
    evidence_summary: list[EvidenceSummary]
    evidence_warnings: list[str]
    screening: Screening | None
    timing: Timing
    input_metrics: InputMetrics
    usage: CouncilUsage
    diagnostics: Diagnostics
    transcript_location: str
