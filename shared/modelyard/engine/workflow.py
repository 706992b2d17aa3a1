"""The interface of a workflow: what the engine asks about one kind of run.

Every answer is pure and quick, because most are given inside a transaction.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ValidationError

from modelyard.base.text import paragraphs
from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, AttemptVerdict, Call
from modelyard.domain.messages import Attachment, Prompt
from modelyard.domain.repos import GitAction
from modelyard.domain.runs import RunError, SettledStep, StepResult, StepSpec, StepStatus


@dataclass(frozen=True)
class ClaimedCall[Input, State]:
    """A claimed step that calls a model, with all that its workflow needs to write the prompt."""

    step_id: str
    input: Input
    context: str
    call: Call
    state: State
    # Context that the caller added on resuming.
    supplied: str
    needed: Sequence[SettledStep]
    # The time since the run was started, or last resumed.
    age_s: float


@dataclass(frozen=True)
class RunHistory[Input]:
    """A run whose steps have all settled."""

    input: Input
    steps: Sequence[SettledStep]
    age_s: float
    # The input exactly as it is stored, for a workflow that hashes it.
    stored_input: Json


@dataclass(frozen=True)
class PreparedCall:
    """What to send for a step. It goes down the chain that the step was queued with."""

    call: Call
    prompt: Prompt


@dataclass(frozen=True)
class NextCall:
    """A step that is not done: it goes back to a queue with another call to make."""

    call: Call
    state: BaseModel
    progress: str = ""
    verdict: AttemptVerdict | None = None


@dataclass(frozen=True)
class StepOutcome:
    """How a step ended."""

    status: StepStatus
    result: StepResult
    verdict: AttemptVerdict | None = None
    # Where `resume_run` takes the step up, if not at the call that it last made.
    resume_at: NextCall | None = None


@dataclass(frozen=True)
class AddSteps:
    """A run that is not done: it goes on with these steps."""

    steps: Sequence[StepSpec]


@dataclass(frozen=True)
class RunOutcome[Result]:
    """How a run ended, or why it waits for its caller."""

    status: Literal["waiting", "succeeded", "failed"]
    result: Result | None
    error: RunError | None = None


class Workflow[Input: BaseModel, State: BaseModel, Result: BaseModel](ABC):
    """The logic of one kind of run. The engine stores its three types as JSON."""

    input_type: type[Input]
    state_type: type[State]
    # The forms that a result can take. A stored one is read as the first that it fits.
    result_types: ClassVar[tuple[type[BaseModel], ...]]
    # These two spare the engine reading a big run's rows for nothing.
    reads_attempts: ClassVar[bool] = False
    has_partial_results: ClassVar[bool] = False

    @classmethod
    def takes_texts(cls, step_id: str) -> bool:
        """Whether an output or context that a caller gives this step on resuming would be used."""
        return True

    def extra_inputs(self, state: State) -> Sequence[str]:
        """The ids of steps that join `needed` as they stand, without being waited for."""
        return ()

    def prepare(self, claimed: ClaimedCall[Input, State]) -> PreparedCall | StepOutcome:
        """Write a step's prompt, or end the step if no call is worth making."""
        call = claimed.call
        # Only answers: a failure is never passed on as if it were one.
        outputs = tuple(_attachment(step) for step in claimed.needed if step.status == "succeeded")
        supplied = claimed.supplied and f"From the person who set the task:\n{claimed.supplied}"
        context = paragraphs(claimed.context, supplied)
        return PreparedCall(call, Prompt(call.text, call.system, context, call.history, outputs))

    def on_result(
        self, claimed: ClaimedCall[Input, State], outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome | NextCall:
        """Accept how a call ended, or ask for another. `attempt` is the last one that it made."""
        return outcome

    def on_git_result(self, run_input: Input, outcome: StepOutcome) -> StepOutcome:
        """Accept how a git step ended, or change what is stored for it."""
        return outcome

    @abstractmethod
    def advance(self, run: RunHistory[Input]) -> AddSteps | RunOutcome[Result]:
        """Decide what follows once every step has settled."""

    def partial_result(self, run: RunHistory[Input], error: RunError | None) -> Result | None:
        """The result of a run that was stopped: by a cancel, unless there is an `error`."""
        return None

    def needs_cleanup(self, run_input: Input) -> bool:
        """Whether this run leaves something in a repository if it fails or is stopped."""
        return False

    def cleanup(self, run: RunHistory[Input]) -> GitAction:
        """What the repository's host is to do once a run that `needs_cleanup` has ended."""
        raise NotImplementedError

    def after_cleanup(self, run: RunHistory[Input], done: StepResult) -> Result | None:
        """The run's result once its cleanup is done, or None to leave that as it is."""
        return None

    def dump_result(self, result: Result) -> Json:
        """A result as it is stored and shown. Fields that have their default are left out."""
        return result.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def load_result(cls, stored: Json) -> BaseModel:
        """A stored result, as its type."""
        *special_types, usual_type = cls.result_types
        for result_type in special_types:
            with suppress(ValidationError):
                return result_type.model_validate(stored)
        return usual_type.model_validate(stored)


type AnyWorkflow = Workflow[Any, Any, Any]


def _attachment(step: SettledStep) -> Attachment:
    result = step.result
    title = f"Output of task {step.id}"
    if step.title:
        title += f" ({step.title})"
    if result.cut_short:
        title += ", which stopped at its token limit"
    return Attachment(title, result.output or "", caveats=tuple(result.concerns))
