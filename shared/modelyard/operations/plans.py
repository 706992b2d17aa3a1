"""Make a plan from requirements, show how one would be routed, or run it."""

import asyncio
from typing import Any

from pydantic import Field, model_validator

from modelyard.base.text import paragraphs
from modelyard.base.validation import Text, check_size
from modelyard.domain.callers import Caller
from modelyard.domain.repos import RepoLocation
from modelyard.domain.rungs import CODEX
from modelyard.domain.runs import RunSpec
from modelyard.domain.views import RunRef
from modelyard.operations.base import RunOptions
from modelyard.operations.context import SubmitContext
from modelyard.operations.local_inputs import WithFiles, WithRepo
from modelyard.routing.router import Router, RoutingConditions
from modelyard.workflows.plan import analysis
from modelyard.workflows.plan.format import Plan
from modelyard.workflows.plan.reading import plan_in_requirements, read_plan
from modelyard.workflows.plan.routing import RoutedPlan, route_plan
from modelyard.workflows.plan.workflow import PLAN_KIND, plan_spec

_UNATTENDED = Field(
    default=False, description="Use models where routing would hand tasks back to you."
)


class AnalyzeRequest(WithFiles, RunOptions):
    """Asks for requirements to be split into a routed plan."""

    requirements: Text
    unattended: bool = _UNATTENDED


class _PlanRequest(WithRepo):
    plan: Plan
    unattended: bool = _UNATTENDED
    verify: bool = Field(default=False, description="Have another model check each task's output.")
    tag: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_the_plan_read(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and "plan" in fields):
            return fields
        # The tag is used up, since a client sends the request on with the plan as it was read.
        return fields | {"plan": read_plan(fields["plan"], fields.get("tag")), "tag": None}

    @property
    def whole_plan(self) -> Plan:
        return self.plan.model_copy(update={"verify": self.verify or self.plan.verify})


class PreviewRequest(_PlanRequest):
    """Asks for a plan to be checked, routed and priced, but not run."""

    local_only: bool | None = None


class ExecuteRequest(RunOptions, _PlanRequest):
    """Asks for a plan to be run."""


async def analyze(context: SubmitContext, caller: Caller, request: AnalyzeRequest) -> RunRef:
    check_size(len(request.requirements) + len(request.context_text), "the requirements text")
    conditions = await context.registry.routing_conditions(
        caller.name, local_only=request.local_only, unattended=request.unattended
    )
    run = await asyncio.to_thread(_analysis_of, context.router, request, conditions)
    return RunRef(
        id=await context.engine.submit(run, request.submit_options(caller, analysis.ANALYSIS_KIND))
    )


def _analysis_of(router: Router, request: AnalyzeRequest, conditions: RoutingConditions) -> RunSpec:
    if (plan := plan_in_requirements(request.requirements)) is None:
        return analysis.analysis_spec(
            router, request.requirements, request.context_text, conditions
        )
    plan = plan.model_copy(update={"context": paragraphs(request.context_text, plan.context)})
    return analysis.written_plan_spec(route_plan(router, plan, conditions), conditions)


async def preview(context: SubmitContext, caller: Caller, request: PreviewRequest) -> RoutedPlan:
    conditions = await context.registry.routing_conditions(
        caller.name, local_only=request.local_only, unattended=request.unattended
    )
    location = await _locate(context, caller, request)
    # Scoring thousands of tasks takes long enough to hold up everybody else's requests.
    return await asyncio.to_thread(
        route_plan, context.router, request.whole_plan, conditions, in_repo=bool(location)
    )


async def _locate(
    context: SubmitContext, caller: Caller, request: _PlanRequest
) -> RepoLocation | None:
    if not request.repo_path:
        return None
    return await context.repos.locate(caller.name, request.repo_path, CODEX)


async def execute(context: SubmitContext, caller: Caller, request: ExecuteRequest) -> RunRef:
    conditions = await context.registry.routing_conditions(
        caller.name, local_only=request.local_only, unattended=request.unattended
    )
    location = await _locate(context, caller, request)
    run = await asyncio.to_thread(
        plan_spec, context.router, request.whole_plan, conditions, location
    )
    return RunRef(id=await context.engine.submit(run, request.submit_options(caller, PLAN_KIND)))
