"""A plan: one step for each task, each started when its own dependencies have finished."""

from collections import Counter
from collections.abc import Sequence
from typing import override

from modelyard.base.errors import BudgetExceeded
from modelyard.base.text import one_line
from modelyard.domain.repos import GitAction, RepoLocation
from modelyard.domain.runs import (
    AWAITING_CALLER,
    RunError,
    RunSpec,
    SettledStep,
    StepResult,
    new_run_id,
)
from modelyard.engine.workflow import (
    AddSteps,
    ClaimedCall,
    PreparedCall,
    RunHistory,
    RunOutcome,
    StepOutcome,
)
from modelyard.routing.router import Router, RoutingConditions
from modelyard.workflows.answer_check.loop import CheckedInput, CheckedWorkflow
from modelyard.workflows.answer_check.state import LoopState, verification_in
from modelyard.workflows.plan.format import Plan
from modelyard.workflows.plan.repo import (
    branch_made,
    branch_step,
    cleanup_action,
    is_git_step,
    is_start_or_branch,
    with_commits,
    with_repo_steps,
)
from modelyard.workflows.plan.routing import assign
from modelyard.workflows.plan.tasks import Branch, PlanResult, TaskStep, task_result

PLAN_KIND = "plan"

# The error code of a run that waits because one of its steps has this status.
_WAITING_CODES = frozendict(over_budget=BudgetExceeded.code, conflicted="merge_conflict")


class PlanInput(CheckedInput):
    """A plan's routing conditions and, if it has a repository, where that is."""

    location: RepoLocation | None = None
    # It names the branch.
    run_id: str = ""
    reading_notes: tuple[str, ...] = ()


def plan_spec(
    router: Router, plan: Plan, conditions: RoutingConditions, location: RepoLocation | None
) -> RunSpec:
    conditions = plan.narrowed(conditions)
    run_id = new_run_id()
    assignments = assign(router, plan, conditions, in_repo=location is not None)
    tasks = [TaskStep.of(router, assignment) for assignment in assignments]
    if location:
        location = location.model_copy(update={"pinned": True})
        steps = with_repo_steps(tasks, location, run_id)
    else:
        steps = [task.spec() for task in tasks]
    return RunSpec(
        kind=PLAN_KIND,
        title=one_line(plan.title or plan.tasks[0].text, 80),
        steps=steps,
        interactive=False,
        context=plan.context,
        input=PlanInput(
            conditions=conditions, location=location, run_id=run_id, reading_notes=plan.readingNotes
        ),
        id=run_id,
    )


class PlanWorkflow(CheckedWorkflow[PlanInput, PlanResult]):
    """Runs a plan's tasks and, in a repository, puts their commits on a branch."""

    input_type = PlanInput
    result_types = (PlanResult,)

    @classmethod
    @override
    def takes_texts(cls, step_id: str) -> bool:
        return not is_start_or_branch(step_id)

    @override
    def extra_inputs(self, state: LoopState) -> Sequence[str]:
        return state.builds_on

    @override
    def prepare(self, claimed: ClaimedCall[PlanInput, LoopState]) -> PreparedCall | StepOutcome:
        return super().prepare(with_commits(claimed) if claimed.input.location else claimed)

    @override
    def advance(self, run: RunHistory[PlanInput]) -> AddSteps | RunOutcome[PlanResult]:
        steps = run.steps
        location = run.input.location
        if location is None:
            return _outcome(steps, _result(steps, run.input))
        if step := branch_step(steps, location, run.input.run_id):
            return AddSteps([step])
        return _outcome(steps, _result_in_repo(run, branch_made(steps)))

    @override
    def needs_cleanup(self, run_input: PlanInput) -> bool:
        return run_input.location is not None

    @override
    def cleanup(self, run: RunHistory[PlanInput]) -> GitAction:
        assert run.input.location
        return cleanup_action(run.steps, run.input.location, run.input.run_id)

    @override
    def after_cleanup(self, run: RunHistory[PlanInput], done: StepResult) -> PlanResult | None:
        if not done.details:
            return None
        return _result_in_repo(run, Branch(**done.details, summary=done.output))


def _result_in_repo(run: RunHistory[PlanInput], branch: Branch | None) -> PlanResult:
    result = _result([step for step in run.steps if not is_git_step(step.id)], run.input)
    result.start = run.steps[0].result.output or None
    result.branch = branch
    return result


def _result(tasks: Sequence[SettledStep], plan: PlanInput) -> PlanResult:
    result = PlanResult(
        counts=Counter(step.status for step in tasks),
        results={step.id: task_result(step) for step in tasks},
        cut_short=[step.id for step in tasks if step.result.cut_short] or None,
        readingNotes=list(plan.reading_notes) or None,
    )
    reports = {step.id: verification_in(step.result.details) for step in tasks}
    if any(reports.values()):
        result.unverified = [
            task for task, report in reports.items() if report and not report.verified
        ]
    return result


def _outcome(steps: Sequence[SettledStep], result: PlanResult) -> RunOutcome[PlanResult]:
    for step in steps:
        if code := _WAITING_CODES.get(step.status):
            return RunOutcome(
                "waiting", result, RunError(code=code, message=str(step.result.error))
            )
    if any(step.status in AWAITING_CALLER for step in steps):
        return RunOutcome("waiting", result)
    if failed := [step for step in steps if step.status == "failed"]:
        others = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        message = f"task {failed[0].id!r}{others} failed: {failed[0].result.error}"
        return RunOutcome("failed", result, RunError(code="step_failed", message=message))
    return RunOutcome("succeeded", result)
