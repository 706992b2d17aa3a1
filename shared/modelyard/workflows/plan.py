"""A plan: one step for each task, each started when its own dependencies have finished."""

from collections import Counter
from collections.abc import Sequence

from modelyard.gateway.calls import Call
from modelyard.runs.model import AWAITING_CALLER, Blueprint, Json, RunError, SettledStep, StepSpec
from modelyard.runs.workflow import Conclusion
from modelyard.text import one_line
from modelyard.workflows.hand_back import answer, hand_back
from modelyard.workflows.plan_format import Plan
from modelyard.workflows.plan_routing import Assignment, assign
from modelyard.workflows.router import Conditions, Router
from modelyard.workflows.verification.loop import Supervised
from modelyard.workflows.verification.state import Checks, Progress

KIND = "plan"


def blueprint(router: Router, plan: Plan, conditions: Conditions) -> Blueprint:
    conditions = plan.narrowed(conditions)
    return Blueprint(
        kind=KIND,
        title=one_line(plan.title or plan.tasks[0].text, 80),
        steps=[_step(router, assignment) for assignment in assign(router, plan, conditions)],
        urgent=False,
        context=plan.context,
        input={"conditions": conditions.model_dump()},
    )


class PlanRun(Supervised):
    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> Conclusion:
        result: Json = {
            "counts": Counter(step.status for step in steps),
            "results": {step.id: _outcome(step) for step in steps},
        }
        if checked := {s.id: v for s in steps if (v := s.result.details.get("verification"))}:
            result["unverified"] = [id for id, report in checked.items() if not report["verified"]]
        for step in steps:
            if step.status == "over_budget":
                refusal = RunError(code="budget_exceeded", message=str(step.result.error))
                return Conclusion("waiting", result, refusal)
        if any(step.status in AWAITING_CALLER for step in steps):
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
        system=router.system_prompt(route, asks_for_status=True),
        task_type=route.task_type,
    )
    state = Progress(checks=Checks(criteria=task.criteria)).stored() if assignment.verify else {}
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
