"""Make a plan from requirements, show how one would be routed, or run it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from pydantic import Field

from modelyard.callers import Caller
from modelyard.catalog.schema import CODEX
from modelyard.operations.local_things import WithFiles, WithRepo
from modelyard.operations.operation import RunOptions
from modelyard.repos.jobs import Place
from modelyard.runs.views import RunRef
from modelyard.validation import Text, check_size
from modelyard.workflows import analysis, plan
from modelyard.workflows.plan_format import Plan
from modelyard.workflows.plan_routing import RoutedPlan, describe

if TYPE_CHECKING:
    from modelyard.service import Service

_UNATTENDED = Field(False, description="Use models where routing would hand tasks back to you.")


class AnalyzeRequest(WithFiles, RunOptions):
    requirements: Text
    unattended: bool = _UNATTENDED


class _PlanRequest(WithRepo):
    plan: Plan
    unattended: bool = _UNATTENDED
    verify: bool = Field(False, description="Have another model check each task's output.")

    @property
    def whole_plan(self) -> Plan:
        return self.plan.model_copy(update={"verify": self.verify or self.plan.verify})


class PreviewRequest(_PlanRequest):
    local_only: bool = False


class ExecuteRequest(RunOptions, _PlanRequest):
    pass


async def analyze(service: Service, caller: Caller, request: AnalyzeRequest) -> RunRef:
    check_size(len(request.requirements) + len(request.material), "the requirements text")
    conditions = await service.conditions(request.local_only, request.unattended, caller=caller)
    run = analysis.blueprint(service.router, request.requirements, request.material, conditions)
    return RunRef(id=await service.engine.submit(run, request.terms(caller, analysis.KIND)))


async def preview(service: Service, caller: Caller, request: PreviewRequest) -> RoutedPlan:
    conditions = await service.conditions(request.local_only, request.unattended, caller=caller)
    place = await _place(service, caller, request)
    # Scoring thousands of tasks takes long enough to hold up everybody else's requests.
    return await asyncio.to_thread(
        describe, service.router, request.whole_plan, conditions, in_repo=bool(place)
    )


async def _place(service: Service, caller: Caller, request: _PlanRequest) -> Place | None:
    return await service.place(caller, request.repo_path, CODEX) if request.repo_path else None


async def execute(service: Service, caller: Caller, request: ExecuteRequest) -> RunRef:
    conditions = await service.conditions(request.local_only, request.unattended, caller=caller)
    place = await _place(service, caller, request)
    run = await asyncio.to_thread(
        plan.blueprint, service.router, request.whole_plan, conditions, place
    )
    return RunRef(id=await service.engine.submit(run, request.terms(caller, plan.KIND)))
