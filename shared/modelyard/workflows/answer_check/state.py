"""The state of a checked step. It is stored with the step, so any worker can take the next turn."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PlainSerializer

from modelyard.base.validation import Json, to_stored
from modelyard.domain.calls import Call
from modelyard.domain.rungs import Rung
from modelyard.domain.runs import StepResult
from modelyard.workflows.answer_check.verdicts import Judgement

LoopStage = Literal["work", "spec", "quality"]
HistoryEvent = Literal["spec", "quality", "escalation", "error"]

# A state is stored without its defaults, but a call needs its parts' type tags to be read back.
StoredCall = Annotated[Call, PlainSerializer(to_stored)]

VERIFICATION_KEY = "verification"
# The spec check's weight in the reported confidence; the quality check has the rest.
_SPEC_SHARE = 0.7


class CheckOptions(BaseModel):
    """The caller's options for an answer check. With no criteria, the task type's are used."""

    criteria: str = ""
    verifier: str | None = None
    max_iterations: int = 3


class HistoryEntry(BaseModel):
    """A line of the history: a verdict, an escalation or an error."""

    iteration: int
    event: HistoryEvent
    model: str
    detail: str = ""
    judged: str | None = None
    passed: bool | None = None
    confidence: float | None = None
    issues: list[str] = Field(default_factory=list)
    evidence: list[str] = Field(default_factory=list)


class VerificationReport(BaseModel):
    """Whether an answer was verified, and all that happened on the way."""

    verified: bool
    iterations: int
    confidence: float | None = None
    specPassed: bool | None = None
    qualityPassed: bool | None = None
    qualityIssues: list[str] | None = None
    escalatedFrom: str | None = None
    escalatedTo: str | None = None
    history: list[HistoryEntry]


def verification_in(details: Json) -> VerificationReport | None:
    """The report in a step's details, if the step was to be verified."""
    stored = details.get(VERIFICATION_KEY)
    return VerificationReport.model_validate(stored) if stored else None


def with_verification(details: Json, report: VerificationReport) -> Json:
    return details | {VERIFICATION_KEY: report.model_dump(exclude_defaults=True)}


class LoopState(BaseModel):
    """How far a task has come in the loop. With no `checks`, only its status is heeded."""

    checks: CheckOptions | None = None
    # The earlier steps, besides those that it needs, whose commits its worktree starts from.
    builds_on: list[str] = Field(default_factory=list)
    stage: LoopStage = "work"
    # The first call, and the chain that the work now goes down.
    task: StoredCall | None = None
    chain: list[Rung] = Field(default_factory=list)
    ladder: list[str] | None = None
    iterations: int = 0
    failures_in_a_row: int = 0
    escalating: bool = False
    escalated_from: str | None = None
    # The latest answer, and the verdicts on it.
    answer: StepResult | None = None
    attempt_id: str = ""
    spec: Judgement | None = None
    quality: Judgement | None = None
    unusable_verdicts: int = 0
    # What the caller had supplied when the model asked for more.
    asked_with: str | None = None
    history: list[HistoryEntry] = Field(default_factory=list)

    def report(self) -> VerificationReport:
        spec, quality, answer = self.spec, self.quality, self.answer
        confidence = spec.confidence if spec and spec.passed else None
        if confidence is not None and quality:
            well_made = quality.confidence if quality.passed else 1 - quality.confidence
            confidence = round(_SPEC_SHARE * confidence + (1 - _SPEC_SHARE) * well_made, 3)
        return VerificationReport(
            verified=bool(spec and spec.passed),
            iterations=self.iterations,
            confidence=confidence,
            specPassed=spec.passed if spec else None,
            qualityPassed=quality.passed if quality else None,
            qualityIssues=quality.issues if quality else None,
            escalatedFrom=self.escalated_from,
            escalatedTo=answer.model if answer and self.escalated_from else None,
            history=self.history,
        )
