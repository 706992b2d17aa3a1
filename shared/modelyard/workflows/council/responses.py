"""One member's response, with its status. Each step of a council is one call to one model."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import BaseModel, Field

from modelyard.accounting.usage import UsageTotals
from modelyard.domain.calls import Call
from modelyard.domain.runs import SettledStep, StepResult
from modelyard.engine.workflow import StepOutcome
from modelyard.workflows.council.panel import Member

MemberStatus = Literal["ok", "timeout", "rate_limited", "auth_error", "error"]

_STATUS_OF_OUTCOME: frozendict[str, MemberStatus] = frozendict(
    {
        "timeout": "timeout",
        "rate_limited": "rate_limited",
        "auth_error": "auth_error",
    }
)


class ResponseMeta(BaseModel):
    """What a council stores about a call, in its step's `details`."""

    # Whether the member gave an answer.
    answered: bool = False
    out_of_time: bool = False
    # For a review: whose draft each label stood for.
    labels: dict[str, str] = Field(default_factory=dict)
    # For a chairman: the steps that it was shown.
    shown: list[str] | None = None


@dataclass(frozen=True)
class MemberResponse:
    """A council's step, read as one member's response or its failure to give one."""

    step: SettledStep
    meta: ResponseMeta

    @classmethod
    def of(cls, step: SettledStep) -> Self:
        return cls(step, ResponseMeta.model_validate(step.result.details))

    @property
    def member(self) -> str:
        return self.step.title

    @property
    def text(self) -> str:
        return self.step.result.output or ""

    @property
    def cut_short(self) -> bool:
        return self.step.result.cut_short

    @property
    def status(self) -> MemberStatus:
        if self.meta.answered:
            return "ok"
        if self.meta.out_of_time:
            return "timeout"
        attempts = self.step.attempts
        return _STATUS_OF_OUTCOME.get(attempts[-1].outcome, "error") if attempts else "error"

    @property
    def cause(self) -> str:
        """Why there is no answer."""
        cancelled = self.step.status == "cancelled"
        return self.step.result.error or ("stopped" if cancelled else "no model gave this output")

    @property
    def latency_ms(self) -> int:
        return UsageTotals.of(self.step.attempts).latency_ms


def call_to(member: Member, max_tokens: int) -> Call:
    """A call to a member. Its text and time limit are added when its step is claimed."""
    return Call(
        model=member.name,
        chain=member.chain,
        text="",
        max_tokens=max_tokens,
        retry_unavailable=True,
        local_only=member.local_only,
    )


def with_meta(outcome: StepOutcome, meta: ResponseMeta) -> StepOutcome:
    """The outcome with `meta` as its details.

    A member that cannot answer drops out: its work is never handed back to the caller.
    """
    result = outcome.result
    answered = outcome.status == "succeeded" and bool((result.output or "").strip())
    details = meta.model_copy(update={"answered": answered}).model_dump(exclude_defaults=True)
    result = result.model_copy(update={"details": details, "prompt": None, "use_model": None})
    if answered or outcome.status == "over_budget":
        return replace(outcome, result=result)
    return StepOutcome(
        "failed", result.model_copy(update={"error": result.error or "it gave no answer"})
    )


def out_of_time(call: Call) -> StepOutcome:
    result = StepResult(model=call.model, error="the council's time had run out")
    return with_meta(StepOutcome("failed", result), ResponseMeta(out_of_time=True))


def not_needed(call: Call, why: str) -> StepOutcome:
    return StepOutcome("skipped", StepResult(model=call.model, error=why))


def stage_of(step_id: str) -> str:
    return step_id.partition("-")[0]
