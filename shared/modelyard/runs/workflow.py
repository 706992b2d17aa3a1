"""What the engine asks of a kind of run. Every answer is pure, and quick."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from modelyard.gateway.calls import Attempt, Call, Verdict
from modelyard.providers.messages import Attachment, Prompt
from modelyard.runs.model import Json, RunError, SettledStep, StepResult, StepSpec, StepStatus


@dataclass(frozen=True)
class Turn:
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
class Briefing:
    """What to send. It goes down the chain that the step was queued with."""

    call: Call
    prompt: Prompt


@dataclass(frozen=True)
class Again:
    """The step is not done: it goes back to a queue with another call to make."""

    call: Call
    state: Json
    progress: str = ""
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Ending:
    status: StepStatus
    result: StepResult
    verdict: Verdict | None = None
    # Where `resume_run` takes the step up, if not at the call that it last made.
    resume_at: Again | None = None


@dataclass(frozen=True)
class Expansion:
    steps: Sequence[StepSpec]


@dataclass(frozen=True)
class Conclusion:
    status: Literal["waiting", "succeeded", "failed"]
    result: Json | None
    error: RunError | None = None


class Workflow(ABC):
    reads_attempts: ClassVar[bool] = False

    def watched(self, state: Json) -> Sequence[str]:
        """Steps that join a turn's `needed` as they stand, without being waited for."""
        return ()

    def brief(self, turn: Turn) -> Briefing | Ending:
        """The step's prompt, or its end if no call is worth making."""
        call = turn.call
        # Only answers: a failure is never passed on as if it were one.
        outputs = tuple(_attachment(step) for step in turn.needed if step.status == "succeeded")
        supplied = turn.supplied and f"From the person who set the task:\n{turn.supplied}"
        context = "\n\n".join(filter(None, [turn.context, supplied]))
        return Briefing(call, Prompt(call.text, call.system, context, call.history, outputs))

    def judge(self, turn: Turn, ending: Ending, attempt: Attempt | None) -> Ending | Again:
        """Accept how a call ended, or ask for another. `attempt` is the last one that it made."""
        return ending

    @abstractmethod
    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> Expansion | Conclusion:
        """What follows once every step has settled."""

    def salvage(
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
