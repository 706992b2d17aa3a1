"""The results that several workflows share: an answer, and a hand-back to the caller."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from modelyard.base.errors import BudgetExceeded
from modelyard.domain.runs import AgentStatus, RunError, SettledStep, StepResult
from modelyard.engine.workflow import RunOutcome

_ANSWER_FIELDS = {"model", "output", "cut_short", "notes", "concerns"}


class Answer(BaseModel):
    """A model's answer. Its step's details, such as an agent's commit, are further fields."""

    model_config = ConfigDict(extra="allow")

    model: str
    output: str | None = None
    cut_short: bool = False
    notes: list[str] = []
    concerns: list[str] = []
    agentStatus: AgentStatus | None = None

    @classmethod
    def of(cls, result: StepResult, **more: object) -> Self:
        """A step's answer, with `more` for the fields that a subclass adds."""
        fields = result.model_dump(include=_ANSWER_FIELDS, exclude_defaults=True) | result.details
        if result.agent_status:
            fields["agentStatus"] = result.agent_status
        return cls.model_validate(fields | more)


class HandBack(BaseModel):
    """A result that tells the caller to do a piece of work itself."""

    delegateTo: Literal["claude"]
    prompt: str | None
    failureReason: str | None
    instruction: str
    useModel: str | None = None


def hand_back(result: StepResult, then: str = "") -> HandBack:
    """The hand-back for a step with no answer. `then` says what the caller is to do next."""
    how = f"with the {result.use_model} model" if result.use_model else "yourself"
    cause = "No model could answer." if result.error else "Routing leaves this task to you."
    return HandBack(
        delegateTo="claude",
        prompt=result.prompt,
        failureReason=result.error,
        instruction=f"{cause} Do what the prompt asks {how}{then}.",
        useModel=result.use_model or None,
    )


def no_answer_error(step: SettledStep) -> RunError:
    """The error of a run whose one step has failed."""
    code = BudgetExceeded.code if step.status == "over_budget" else "no_answer"
    return RunError(code=code, message=str(step.result.error))


def unanswered(step: SettledStep, then: str = "") -> RunOutcome[HandBack]:
    """How a run ends when the one step that it rests on has no answer."""
    result = step.result
    if result.error is None:
        return RunOutcome("succeeded", hand_back(result, then))
    handed = hand_back(result, then) if result.prompt else None
    return RunOutcome("failed", handed, no_answer_error(step))
