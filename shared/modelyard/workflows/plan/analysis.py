"""Turn requirements into a routed plan. A model splits them, and gets one chance to repair it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from modelyard.base.errors import InvalidRequest, ModelyardError
from modelyard.base.text import fenced, one_line
from modelyard.base.validation import Json, explain
from modelyard.domain.calls import Call
from modelyard.domain.runs import RunError, RunSpec, SettledStep, StepResult, StepSpec
from modelyard.engine.workflow import AddSteps, RunOutcome, Workflow
from modelyard.routing.router import Router, RoutingConditions
from modelyard.workflows.plan.format import Plan
from modelyard.workflows.plan.routing import route_plan
from modelyard.workflows.results import unanswered

ANALYSIS_KIND = "analysis"
PLANNER = "planner"
SPLIT, REPAIR = "split", "repair"

_MAX_TOKENS = 4096
_SPLIT = """\
Split the requirements above into tasks. Each task goes to a different model, which will see the \
requirements, its own task and the outputs of the tasks it depends on, and will answer in text.

- Make each task one piece of work of one kind, such as design, code, tests, docs or review.
- In each description, say what to produce and what makes it complete.
- List a dependency only where a task needs the other's output, so that the rest run in parallel.
- Cover every requirement, add none, and use no more tasks than the work needs.

Reply with JSON alone, in this form:
{"tasks": [{"id": "short-name", "title": "...", "description": "...", "dependencies": []}]}"""
_REPAIR = """\
The output above was a reply to the request below, and cannot be used: {fault}
Reply again, with that put right.

"""
_START_OF_PLAN = re.compile(r'\{\s*"\w+"\s*:|\[\s*\{')
# Chatty extras are dropped, but a misspelt `dependencies` must fail rather than lose the order.
_TASK_KEYS = re.compile(r"^(id|title|description)$|^dep|requires|needs|after|prereq", re.I)


def analysis_spec(
    router: Router, requirements: str, context: str, conditions: RoutingConditions
) -> RunSpec:
    brief = "\n\n".join(filter(None, [context, f"Requirements:\n{fenced(requirements)}"]))
    title = one_line(requirements.strip().partition("\n")[0].lstrip("# "), 80)
    return RunSpec(
        kind=ANALYSIS_KIND,
        title=title,
        steps=[StepSpec(SPLIT, _planner_call(router, conditions, _SPLIT, _MAX_TOKENS))],
        interactive=True,
        context=brief,
        input={"title": title, "brief": brief, "conditions": conditions.model_dump()},
    )


class AnalysisWorkflow(Workflow):
    def __init__(self, router: Router) -> None:
        self._router = router

    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> AddSteps | RunOutcome:
        step, conditions = steps[-1], RoutingConditions.model_validate(input["conditions"])
        if step.status != "succeeded":
            return unanswered(step, ", then pass your JSON to execute_routing_plan")
        try:
            plan = _read_plan(step.result, input["title"], input["brief"])
        except ModelyardError as fault:
            if step.id == REPAIR:
                planner = step.result.model.removesuffix(":")
                message = f"{planner} gave no usable plan in two tries: {fault}"
                return RunOutcome("failed", None, RunError(code="no_plan", message=message))
            max_tokens = _MAX_TOKENS * (4 if step.result.cut_short else 1)
            text = _REPAIR.format(fault=fault) + _SPLIT
            call = _planner_call(self._router, conditions, text, max_tokens)
            return AddSteps([StepSpec(REPAIR, call, needs=[SPLIT])])
        routed = route_plan(self._router, plan, conditions)
        return RunOutcome("succeeded", routed.model_dump(mode="json", exclude_none=True))


def _planner_call(
    router: Router, conditions: RoutingConditions, text: str, max_tokens: int
) -> Call:
    chain = router.named_chain(PLANNER, conditions)
    # Low effort, or a thinking model spends the token limit before it writes the plan.
    return Call(model=PLANNER, chain=chain, text=text, max_tokens=max_tokens, effort="low")


def _read_plan(reply: StepResult, title: str, brief: str) -> Plan:
    text = reply.output or ""
    if not (start := _START_OF_PLAN.search(text)):
        raise InvalidRequest("it holds no JSON list of tasks")
    try:
        found, _ = json.JSONDecoder(parse_float=str, strict=False).raw_decode(text, start.start())
        tasks = found.get("tasks") if isinstance(found, dict) else found
        if isinstance(tasks, list):
            tasks = list(map(_without_extras, tasks))
        return Plan.model_validate({"title": title, "context": brief, "tasks": tasks})
    except ValidationError as error:
        raise InvalidRequest(explain(error)) from None
    except (ValueError, RecursionError) as error:
        cause = "it ran out of tokens" if reply.cut_short else f"its JSON is broken ({error})"
        raise InvalidRequest(cause) from None


def _without_extras(task: Any) -> Any:
    if not isinstance(task, dict):
        return task
    return {key: value for key, value in task.items() if _TASK_KEYS.search(key)}
