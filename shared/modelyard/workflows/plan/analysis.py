"""Turn requirements into a routed plan. A model splits them, and gets one chance to repair it."""

import json
import re
from typing import Any, override

from pydantic import BaseModel, ValidationError

from modelyard.base.errors import ModelyardError
from modelyard.base.text import fenced, one_line, paragraphs
from modelyard.base.validation import explain
from modelyard.domain.calls import Call
from modelyard.domain.runs import Empty, RunError, RunSpec, StepResult, StepSpec
from modelyard.engine.workflow import AddSteps, RunHistory, RunOutcome, Workflow
from modelyard.routing.router import Router, RoutingConditions
from modelyard.workflows.json_replies import UnusableReply, documents_in, finished_text
from modelyard.workflows.plan.format import Plan
from modelyard.workflows.plan.routing import RoutedPlan, route_plan
from modelyard.workflows.plan.spec_kit import FRONT_MATTER
from modelyard.workflows.results import HandBack, unanswered

ANALYSIS_KIND = "analysis"
PLANNER = "planner"
SPLIT = "split"
REPAIR = "repair"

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
# Other keys are no fault, but a misspelt `dependencies` must fail rather than lose the order.
_TASK_KEYS = re.compile(r"^(id|title|description)$|^dep|requires|needs|after|prereq", re.I)


class AnalysisInput(BaseModel):
    """The title and the context that the plan is to have, and the conditions for routing it."""

    title: str
    context: str
    conditions: RoutingConditions
    # Set if the requirements were a plan already, which needs no planner.
    written: RoutedPlan | None = None


def analysis_spec(
    router: Router, requirements: str, context: str, conditions: RoutingConditions
) -> RunSpec:
    context = paragraphs(context, f"Requirements:\n{fenced(requirements)}")
    title = _title_of(requirements)
    return RunSpec(
        kind=ANALYSIS_KIND,
        title=title,
        steps=[StepSpec(SPLIT, _planner_call(router, conditions, _SPLIT))],
        interactive=True,
        context=context,
        input=AnalysisInput(title=title, context=context, conditions=conditions),
    )


def written_plan_spec(plan: RoutedPlan, conditions: RoutingConditions) -> RunSpec:
    """An analysis with no steps, whose result is a plan that its caller wrote."""
    title = one_line(plan.title or plan.tasks[0].title or plan.tasks[0].description, 80)
    asked = AnalysisInput(title=title, context="", conditions=conditions, written=plan)
    return RunSpec(kind=ANALYSIS_KIND, title=title, steps=[], interactive=True, input=asked)


def _title_of(requirements: str) -> str:
    """The first line of the text itself, after any front matter."""
    body = FRONT_MATTER.sub("", requirements).strip() or requirements.strip()
    return one_line(body.partition("\n")[0].lstrip("# "), 80)


class AnalysisWorkflow(Workflow[AnalysisInput, Empty, RoutedPlan | HandBack]):
    """Reads the planner's reply as a plan and routes it, or asks once for a repair."""

    input_type = AnalysisInput
    state_type = Empty
    result_types = (HandBack, RoutedPlan)

    def __init__(self, router: Router) -> None:
        self._router = router

    @override
    def advance(
        self, run: RunHistory[AnalysisInput]
    ) -> AddSteps | RunOutcome[RoutedPlan | HandBack]:
        if run.input.written:
            return RunOutcome("succeeded", run.input.written)
        step = run.steps[-1]
        conditions = run.input.conditions
        if step.status != "succeeded":
            return unanswered(step, ", then pass your JSON to execute_routing_plan")
        try:
            plan = _read_plan(step.result, run.input)
        except (UnusableReply, ModelyardError) as fault:
            if step.id == REPAIR:
                planner = step.result.model.removesuffix(":")
                message = f"{planner} gave no usable plan in two tries: {fault}"
                return RunOutcome("failed", None, RunError(code="no_plan", message=message))
            text = _REPAIR.format(fault=fault) + _SPLIT
            call = _planner_call(self._router, conditions, text)
            return AddSteps([StepSpec(REPAIR, call, needs=[SPLIT])])
        return RunOutcome("succeeded", route_plan(self._router, plan, conditions))


def _planner_call(router: Router, conditions: RoutingConditions, text: str) -> Call:
    chain = router.named_chain(PLANNER, conditions)
    local_only = router.stays_local(chain, conditions)
    # Low effort, or a thinking model spends the token limit before it writes the plan.
    return Call(model=PLANNER, chain=chain, text=text, effort="low", local_only=local_only)


def _read_plan(reply: StepResult, asked: AnalysisInput) -> Plan:
    documents = documents_in(finished_text(reply))
    found = [each.get("tasks") if isinstance(each, dict) else each for each in documents]
    plans = [list(map(_without_extras, each)) for each in found if isinstance(each, list)]
    if not plans:
        raise UnusableReply("it holds no JSON list of tasks")
    tasks, *others = plans
    if any(other != tasks for other in others):  # nothing says which of them was discarded
        raise UnusableReply("it holds lists of tasks that differ; give only the final one")
    try:
        return Plan.model_validate({"title": asked.title, "context": asked.context, "tasks": tasks})
    except ValidationError as error:
        raise UnusableReply(explain(error)) from None


def _without_extras(task: Any) -> Any:
    """A task with only the keys that were asked for. Prose under others joins its description."""
    if not isinstance(task, dict):
        return task
    kept = {key: value for key, value in task.items() if _TASK_KEYS.search(key)}
    extras = (_as_prose(key, value) for key, value in task.items() if key not in kept)
    if isinstance(description := kept.get("description"), str):
        kept["description"] = paragraphs(description, *extras)
    return kept


def _as_prose(key: str, value: Any) -> str:
    """An extra such as `acceptance_criteria` as text. A lone word, such as a priority, is not."""
    items = value if isinstance(value, list) else [value]
    lines = [
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items
    ]
    return "\n".join([f"{key}:", *lines]) if any(" " in line for line in lines) else ""
