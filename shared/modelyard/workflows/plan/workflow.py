"""A plan: one step for each task, each started when its own dependencies have finished."""

from collections import Counter
from collections.abc import Sequence

from modelyard.base.text import one_line
from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, Call
from modelyard.domain.repos import RepoLocation
from modelyard.domain.rungs import GIT
from modelyard.domain.runs import (
    AWAITING_CALLER,
    RunError,
    RunSpec,
    SettledStep,
    StepSpec,
    new_run_id,
)
from modelyard.engine.workflow import (
    AddSteps,
    ClaimedStep,
    NextCall,
    PreparedCall,
    RunOutcome,
    StepOutcome,
)
from modelyard.routing.router import Router, RoutingConditions
from modelyard.workflows.answer_check.loop import CheckedWorkflow
from modelyard.workflows.answer_check.state import CheckOptions, LoopState
from modelyard.workflows.plan.format import Plan
from modelyard.workflows.plan.repo import (
    branch_step,
    is_git_step,
    report,
    with_commits,
    with_repo_steps,
)
from modelyard.workflows.plan.routing import Assignment, assign
from modelyard.workflows.results import answer, hand_back

PLAN_KIND = "plan"
_OBSTACLES = {"over_budget": "budget_exceeded", "conflicted": "merge_conflict"}


def plan_spec(
    router: Router, plan: Plan, conditions: RoutingConditions, location: RepoLocation | None
) -> RunSpec:
    conditions, run_id = plan.narrowed(conditions), new_run_id()
    assignments = assign(router, plan, conditions, in_repo=location is not None)
    steps = [_step(router, assignment) for assignment in assignments]
    input: Json = {"conditions": conditions.model_dump()}
    if location:
        location = location.model_copy(update={"pinned": True})
        steps = with_repo_steps(steps, assignments, location, run_id)
        input |= {"location": location.model_dump(), "run_id": run_id}
    title = one_line(plan.title or plan.tasks[0].text, 80)
    return RunSpec(
        PLAN_KIND, title, steps, interactive=False, context=plan.context, input=input, id=run_id
    )


class PlanWorkflow(CheckedWorkflow):
    def extra_inputs(self, state: Json) -> Sequence[str]:
        return list(state.get("builds_on", ()))

    def prepare(self, claimed: ClaimedStep) -> PreparedCall | StepOutcome:
        return super().prepare(with_commits(claimed) if "location" in claimed.input else claimed)

    def on_result(
        self, claimed: ClaimedStep, outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome | NextCall:
        return (
            outcome
            if claimed.call.chain[0].provider == GIT
            else super().on_result(claimed, outcome, attempt)
        )

    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> AddSteps | RunOutcome:
        tasks, result = steps, {}
        if "location" in input:
            if more := branch_step(steps, RepoLocation(**input["location"]), input["run_id"]):
                return AddSteps([more])
            tasks = [step for step in steps if not is_git_step(step.id)]
            result = report(steps)
        result["counts"] = Counter(step.status for step in tasks)
        result["results"] = {step.id: _outcome(step) for step in tasks}
        if checked := {s.id: v for s in tasks if (v := s.result.details.get("verification"))}:
            result["unverified"] = [id for id, report in checked.items() if not report["verified"]]
        for step in steps:
            if code := _OBSTACLES.get(step.status):
                reason = RunError(code=code, message=str(step.result.error))
                return RunOutcome("waiting", result, reason)
        if any(step.status in AWAITING_CALLER for step in steps):
            return RunOutcome("waiting", result)
        if failed := [step for step in steps if step.status == "failed"]:
            others = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
            message = f"task {failed[0].id!r}{others} failed: {failed[0].result.error}"
            return RunOutcome("failed", result, RunError(code="step_failed", message=message))
        return RunOutcome("succeeded", result)


def _step(router: Router, assignment: Assignment) -> StepSpec:
    task, route = assignment.task, assignment.route
    call = Call(
        model=route.model,
        chain=route.rungs,
        text=f"Your task: {task.text}",
        max_tokens=assignment.max_tokens,
        system=router.system_prompt(route, asks_for_status=True),
        task_type=route.task_type,
    )
    state = (
        LoopState(checks=CheckOptions(criteria=task.criteria)).stored() if assignment.verify else {}
    )
    return StepSpec(task.id, call, task.title, task.dependencies, state=state)


def _outcome(step: SettledStep) -> Json:
    result = step.result
    if step.status == "succeeded":
        return answer(result)
    if step.status == "handed_back":
        then = f", then give resume_run your output for {step.id!r}"
        return {"model": result.model} | hand_back(result, then)
    if step.status == "needs_context":
        instruction = f"Give resume_run that context for {step.id!r}, or your own output."
        return answer(result) | {"error": result.error, "instruction": instruction}
    not_run = (
        "a dependency failed" if step.status == "skipped" else "a dependency has no output yet"
    )
    return answer(result) | {"error": result.error or f"not run: {not_run}"}
