"""What the engine asks of a kind of run. Every answer is pure, and quick."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, AttemptVerdict, Call
from modelyard.domain.messages import Attachment, Prompt
from modelyard.domain.runs import RunError, SettledStep, StepResult, StepSpec, StepStatus


@dataclass(frozen=True)
class ClaimedStep:
    """A claimed step. `age_s` is the time since its run was started, or last resumed."""

    step_id: str
    input: Json
    context: str
    call: Call
    state: Json
    supplied: str
    needed: Sequence[SettledStep]
    age_s: float


@dataclass(frozen=True)
class PreparedCall:
    """What to send. It goes down the chain that the step was queued with."""

    call: Call
    prompt: Prompt


@dataclass(frozen=True)
class NextCall:
    """The step is not done: it goes back to a queue with another call to make."""

    call: Call
    state: Json
    progress: str = ""
    verdict: AttemptVerdict | None = None


@dataclass(frozen=True)
class StepOutcome:
    status: StepStatus
    result: StepResult
    verdict: AttemptVerdict | None = None
    # Where `resume_run` takes the step up, if not at the call that it last made.
    resume_at: NextCall | None = None


@dataclass(frozen=True)
class AddSteps:
    steps: Sequence[StepSpec]


@dataclass(frozen=True)
class RunOutcome:
    status: Literal["waiting", "succeeded", "failed"]
    result: Json | None
    error: RunError | None = None


class Workflow(ABC):
    reads_attempts: ClassVar[bool] = False

    def extra_inputs(self, state: Json) -> Sequence[str]:
        """Steps that join a turn's `needed` as they stand, without being waited for."""
        return ()

    def prepare(self, claimed: ClaimedStep) -> PreparedCall | StepOutcome:
        """The step's prompt, or its end if no call is worth making."""
        call = claimed.call
        # Only answers: a failure is never passed on as if it were one.
        outputs = tuple(_attachment(step) for step in claimed.needed if step.status == "succeeded")
        supplied = claimed.supplied and f"From the person who set the task:\n{claimed.supplied}"
        context = "\n\n".join(filter(None, [claimed.context, supplied]))
        return PreparedCall(call, Prompt(call.text, call.system, context, call.history, outputs))

    def on_result(
        self, claimed: ClaimedStep, outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome | NextCall:
        """Accept how a call ended, or ask for another. `attempt` is the last one that it made."""
        return outcome

    @abstractmethod
    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> AddSteps | RunOutcome:
        """What follows once every step has settled."""

    def partial_result(
        self, input: Json, steps: Sequence[SettledStep], age_s: float, error: RunError | None
    ) -> Json | None:
        """The result of a run that was stopped: by a cancel, unless there is an `error`."""
        return None


def _attachment(step: SettledStep) -> Attachment:
    result = step.result
    title = f"Output of task {step.id}" + (f" ({step.title})" if step.title else "")
    if result.cut_short:
        title += ", which stopped at its token limit"
    return Attachment(title, result.output or "", caveats=tuple(result.concerns))
