"""A plan: one step for each task, each started when its own dependencies have finished."""

from collections import Counter
from collections.abc import Sequence

from modelyard.gateway.calls import Call
from modelyard.runs.model import Blueprint, Json, RunError, SettledStep, StepSpec
from modelyard.runs.workflow import Conclusion, Workflow
from modelyard.text import one_line
from modelyard.workflows.hand_back import answer, hand_back
from modelyard.workflows.plan_format import Plan
from modelyard.workflows.plan_routing import Assignment, assign
from modelyard.workflows.router import Conditions, Router

KIND = "plan"


def blueprint(router: Router, plan: Plan, conditions: Conditions) -> Blueprint:
    return Blueprint(
        kind=KIND,
        title=one_line(plan.title or plan.tasks[0].text, 80),
        steps=[_step(router, assignment) for assignment in assign(router, plan, conditions)],
        urgent=False,
        context=plan.context,
    )


class PlanRun(Workflow):
    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> Conclusion:
        result = {
            "counts": Counter(step.status for step in steps),
            "results": {step.id: _outcome(step) for step in steps},
        }
        for step in steps:
            if step.status == "over_budget":
                refusal = RunError(code="budget_exceeded", message=str(step.result.error))
                return Conclusion("waiting", result, refusal)
        if any(step.status == "handed_back" for step in steps):
            return Conclusion("waiting", result)
        if failed := [step for step in steps if step.status == "failed"]:
            others = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
            message = f"task {failed[0].id!r}{others} failed: {failed[0].result.error}"
            return Conclusion("failed", result, RunError(code="step_failed", message=message))
        return Conclusion("succeeded", result)


def _step(router: Router, assignment: Assignment) -> StepSpec:
    task, route = assignment.task, assignment.route
    call = Call(
        model=route.model,
        chain=route.rungs,
        text=f"Your task: {task.text}",
        max_tokens=assignment.max_tokens,
        system=router.system_prompt(route),
        task_type=route.task_type,
    )
    return StepSpec(task.id, call, task.title, task.dependencies)


def _outcome(step: SettledStep) -> Json:
    result = step.result
    if step.status == "succeeded":
        return answer(result)
    if step.status == "handed_back":
        then = f", then give resume_run your output for {step.id!r}"
        return {"model": result.model} | hand_back(result, then)
    not_run = (
        "a dependency failed" if step.status == "skipped" else "a dependency has no output yet"
    )
    return {"model": result.model, "error": result.error or f"not run: {not_run}"}
