"""A plan's task as a step, and what a plan returns for its tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BaseModel, Field

from modelyard.domain.calls import Call
from modelyard.domain.repos import BranchDetails
from modelyard.domain.runs import SettledStep, StepSpec, StepStatus
from modelyard.routing.router import Router
from modelyard.workflows.answer_check.state import CheckOptions, LoopState
from modelyard.workflows.plan.routing import Assignment
from modelyard.workflows.results import Answer, HandBack, hand_back

# Shared by the steps of big plans. It is only stored: each claim gets a copy of its own.
_PLAIN_STATE = LoopState()


@dataclass(frozen=True)
class TaskStep:
    """A task's step while it is being put together. A repository may still change it."""

    assignment: Assignment
    call: Call

    @classmethod
    def of(cls, router: Router, assignment: Assignment) -> Self:
        task = assignment.task
        call = router.call_for(
            assignment.route, f"Your task: {task.text}", assignment.max_tokens, needs_status=True
        )
        call.limit_is_fixed = task.max_tokens is not None
        call.limit_is_fixed = task.max_tokens is not None
        return cls(assignment, call)

    @property
    def id(self) -> str:
        return self.assignment.task.id

    @property
    def needs(self) -> Sequence[str]:
        return self.assignment.task.dependencies

    def spec(self, builds_on: Sequence[str] = ()) -> StepSpec:
        """The finished step. `builds_on` names other steps whose commits it starts from."""
        task = self.assignment.task
        checks = CheckOptions(criteria=task.criteria) if self.assignment.verify else None
        state = _PLAIN_STATE
        if checks or builds_on:
            state = LoopState(checks=checks, builds_on=list(builds_on))
        return StepSpec(self.id, self.call, task.title, self.needs, state=state)


class TaskAnswer(Answer):
    """A task's answer or, with an `error`, why it has none."""

    error: str | None = None
    instruction: str | None = None


class TaskHandBack(HandBack):
    """A task that is left to the caller. `model` is the name that it was routed to."""

    model: str


type TaskResult = Annotated[TaskHandBack | TaskAnswer, Field(union_mode="left_to_right")]


class Branch(BranchDetails):
    """A plan's branch, with git's summary of its changes."""

    summary: str | None


class RepoResult(BaseModel):
    """The part of a plan's result that a repository adds: where the work starts, and its branch."""

    start: str | None = None
    branch: Branch | None = None


class PlanResult(RepoResult):
    """What came of each of a plan's tasks."""

    counts: dict[StepStatus, int]
    results: dict[str, TaskResult]
    # The tasks that were to be verified, and did not pass.
    unverified: list[str] | None = None
    # The tasks whose answers stopped at their token limit.
    cut_short: list[str] | None = None
    readingNotes: list[str] | None = None


def task_result(step: SettledStep) -> TaskResult:
    result = step.result
    match step.status:
        case "succeeded":
            return TaskAnswer.of(result)
        case "handed_back":
            then = f", then give resume_run your output for {step.id!r}"
            return TaskHandBack(model=result.model, **dict(hand_back(result, then)))
        case "needs_context":
            instruction = f"Give resume_run that context for {step.id!r}, or your own output."
            return TaskAnswer.of(result, error=result.error, instruction=instruction)
        case "skipped":
            return TaskAnswer.of(result, error=result.error or "not run: a dependency failed")
        case "cancelled":
            return TaskAnswer.of(result, error="not finished: the run was stopped")
        case _:
            return TaskAnswer.of(
                result, error=result.error or "not run: a dependency has no output yet"
            )
