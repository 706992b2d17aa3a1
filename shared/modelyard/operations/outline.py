"""A run's shape and figures without its steps' texts, small enough to ask for again and again."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from modelyard.callers import Caller
from modelyard.operations.markdown import branch_line, caveats, render_run
from modelyard.operations.runs import GetRunRequest, RunRequest, get_run
from modelyard.runs.model import MOVING, StepStatus
from modelyard.runs.views import RunSummary, RunView, StepView
from modelyard.workflows import plan

if TYPE_CHECKING:
    from modelyard.service import Service


class StepOutline(BaseModel):
    id: str
    title: str
    status: StepStatus
    phase: int
    needs: list[str]
    model: str
    attempts: int
    latency_ms: int = Field(description="Of all its attempts.")
    cost_usd: float | None = Field(description="Null if all that was spent has no known price.")
    caveats: list[str]
    progress: list[str]


class RunOutline(RunSummary):
    note: str | None
    report: str = Field(description="What came of it, as Markdown. A plan's is in its steps.")
    input_tokens: int
    output_tokens: int
    steps: list[StepOutline]


async def outline_run(service: Service, caller: Caller, request: RunRequest) -> RunOutline:
    run = await get_run(service, caller, GetRunRequest(run_id=request.run_id))
    # Thousands of steps take long enough to hold up everybody else's requests.
    return await asyncio.to_thread(_outline, run)


def _outline(run: RunView) -> RunOutline:
    steps = [_step(step) for step in run.steps]
    return RunOutline.model_validate(dict(run) | {"report": _report(run), "steps": steps})


def _report(run: RunView) -> str:
    if run.status in MOVING or run.result is None:
        return ""
    return branch_line(run.result) if run.kind == plan.KIND else render_run(run)


def _step(step: StepView) -> StepOutline:
    costs = [attempt.cost_usd for attempt in step.attempts]
    known = sum(filter(None, costs))
    figures = {
        "attempts": len(step.attempts),
        "latency_ms": sum(attempt.latency_ms for attempt in step.attempts),
        "cost_usd": None if None in costs and not known else known,
        "caveats": caveats(step),
    }
    return StepOutline.model_validate(dict(step) | figures)
