"""A plan: one step for each task, each started when its own dependencies have finished."""

from collections import Counter
from collections.abc import Sequence

from modelyard.catalog.schema import GIT
from modelyard.gateway.calls import Attempt, Call
from modelyard.repos.jobs import Place
from modelyard.runs.model import (
    AWAITING_CALLER,
    Blueprint,
    Json,
    RunError,
    SettledStep,
    StepSpec,
    new_run_id,
)
from modelyard.runs.workflow import Again, Briefing, Conclusion, Ending, Expansion, Turn
from modelyard.text import one_line
from modelyard.workflows import plan_repo
from modelyard.workflows.hand_back import answer, hand_back
from modelyard.workflows.plan_format import Plan
from modelyard.workflows.plan_routing import Assignment, assign
from modelyard.workflows.router import Conditions, Router
from modelyard.workflows.verification.loop import Supervised
from modelyard.workflows.verification.state import Checks, Progress

KIND = "plan"
_OBSTACLES = {"over_budget": "budget_exceeded", "conflicted": "merge_conflict"}


def blueprint(router: Router, plan: Plan, conditions: Conditions, place: Place | None) -> Blueprint:
    conditions, run_id = plan.narrowed(conditions), new_run_id()
    assignments = assign(router, plan, conditions, in_repo=place is not None)
    steps = [_step(router, assignment) for assignment in assignments]
    input: Json = {"conditions": conditions.model_dump()}
    if place:
        place = place.model_copy(update={"waits": True})
        steps = plan_repo.placed(steps, assignments, place, run_id)
        input |= {"place": place.model_dump(), "run_id": run_id}
    title = one_line(plan.title or plan.tasks[0].text, 80)
    return Blueprint(KIND, title, steps, urgent=False, context=plan.context, input=input, id=run_id)


class PlanRun(Supervised):
    def watched(self, state: Json) -> Sequence[str]:
        return list(state.get("builds_on", ()))

    def brief(self, turn: Turn) -> Briefing | Ending:
        return super().brief(plan_repo.with_commits(turn) if "place" in turn.input else turn)

    def judge(self, turn: Turn, ending: Ending, attempt: Attempt | None) -> Ending | Again:
        return (
            ending if turn.call.chain[0].provider == GIT else super().judge(turn, ending, attempt)
        )

    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> Expansion | Conclusion:
        tasks, result = steps, {}
        if "place" in input:
            if more := plan_repo.branch_step(steps, Place(**input["place"]), input["run_id"]):
                return Expansion([more])
            tasks = [step for step in steps if not plan_repo.is_chore(step.id)]
            result = plan_repo.report(steps)
        result["counts"] = Counter(step.status for step in tasks)
        result["results"] = {step.id: _outcome(step) for step in tasks}
        if checked := {s.id: v for s in tasks if (v := s.result.details.get("verification"))}:
            result["unverified"] = [id for id, report in checked.items() if not report["verified"]]
        for step in steps:
            if code := _OBSTACLES.get(step.status):
                obstacle = RunError(code=code, message=str(step.result.error))
                return Conclusion("waiting", result, obstacle)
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
