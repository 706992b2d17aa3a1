"""Read, list, cancel and resume runs."""

import asyncio
from typing import Any

from pydantic import BaseModel, Field, field_validator

from modelyard.accounting.usage import UsageTotals
from modelyard.base.errors import NotFound
from modelyard.base.parsing import parse_json
from modelyard.base.validation import Strict, Text, short_repr, suggest
from modelyard.domain.callers import Caller
from modelyard.domain.runs import ACTIVE, ResumeInput, RunStatus, StepStatus
from modelyard.domain.views import RunRef, RunSummary, RunView, StepView
from modelyard.operations.base import RunId, Usd
from modelyard.operations.context import RunsContext
from modelyard.workflows.plan.workflow import PLAN_KIND
from modelyard.workflows.registry import takes_texts
lazy from modelyard.render.runs import branch_line, caveats, render_run


class RunRequest(Strict):
    """Names one run."""

    run_id: RunId


class GetRunRequest(RunRequest):
    """Asks for a run, or for one of its steps."""

    step: str | None = Field(None, description="Only this step.")
    offset: int = Field(0, ge=0, description="Where to go on reading a long result.")


class ListRunsRequest(Strict):
    """Asks for a page of runs, of one status or kind if either is given."""

    status: RunStatus | None = None
    kind: str | None = Field(None, pattern=r"^\w{1,32}$")
    limit: int = Field(20, ge=1, le=100)
    offset: int = Field(0, ge=0, le=10**9)


class ResumeRequest(RunRequest):
    """Resumes a run, with outputs or context for the steps that wait for them."""

    outputs: dict[str, Text] = Field(default_factory=dict, description="Your output, by step id.")
    context: dict[str, Text] = Field(default_factory=dict, description="What a step asked for.")
    max_cost_usd: Usd | None = Field(None, description="A new cap for the run.")
    background: bool = False

    @field_validator("outputs", "context", mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, str):
            return parse_json(value, "this map of step ids to texts")
        return value


class RunList(BaseModel):
    """A page of runs, newest first."""

    runs: list[RunSummary]


async def get_run(context: RunsContext, caller: Caller, request: GetRunRequest) -> RunView:
    run = await context.runs.view(request.run_id, caller.owner_filter)
    if request.step is not None:
        ids = [step.id for step in run.steps]
        if request.step not in ids:
            raise NotFound(
                f"there is no step {short_repr(request.step)}; {suggest(request.step, ids)}"
            )
        step = run.steps[ids.index(request.step)]
        if step.prompt:
            step.prompt = await context.runs.whole_prompt(run, step.prompt)
        run.steps = [step]
        run.result = None

    workers = await context.registry.alive() if run.status in ACTIVE else None
    if workers is not None and not any(worker.takes_steps_of(run.owner) for worker in workers):
        run.note = "no worker is alive, so steps stay queued; start one with `modelyard worker`"
    elif run.status in ACTIVE and await context.engine.is_orphan(run.id):
        run.note = (
            "its process is paused or has gone; it waits for that one, or for a `modelyard serve` "
            "or `mcp` with the same keys and providers. Resume it to go on with other keys"
        )
    return run


async def list_runs(context: RunsContext, caller: Caller, request: ListRunsRequest) -> RunList:
    runs = await context.runs.summaries(
        caller.owner_filter, request.status, request.kind, request.limit, request.offset
    )
    return RunList(runs=runs)


async def cancel_run(context: RunsContext, caller: Caller, request: RunRequest) -> RunRef:
    await context.engine.cancel(request.run_id, caller.owner_filter)
    return RunRef(id=request.run_id)


async def resume_run(context: RunsContext, caller: Caller, request: ResumeRequest) -> RunRef:
    given = ResumeInput(request.outputs, request.context, request.max_cost_usd)
    await context.engine.resume(request.run_id, caller.owner_filter, given)
    return RunRef(id=request.run_id)


class StepOutline(BaseModel):
    """A step's status, time and cost, without its output."""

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
    takes_texts: bool = Field(description="Whether a resume can give it an output or context.")


class RunOutline(RunSummary):
    """A run with its report and an outline of each step, as the dashboard shows it."""

    note: str | None
    report: str = Field(description="What came of it, as Markdown. A plan's is in its steps.")
    input_tokens: int
    output_tokens: int
    steps: list[StepOutline]


async def outline_run(context: RunsContext, caller: Caller, request: RunRequest) -> RunOutline:
    run = await get_run(context, caller, GetRunRequest(run_id=request.run_id))
    # Thousands of steps take long enough to hold up everybody else's requests.
    return await asyncio.to_thread(_outline, run)


def _outline(run: RunView) -> RunOutline:
    steps = [_step_outline(run, step) for step in run.steps]
    return RunOutline.model_validate(dict(run) | {"report": _report(run), "steps": steps})


def _report(run: RunView) -> str:
    if run.status in ACTIVE or run.result is None:
        return ""
    return branch_line(run) if run.kind == PLAN_KIND else render_run(run)


def _step_outline(run: RunView, step: StepView) -> StepOutline:
    usage = UsageTotals.of(step.attempts)
    computed = {
        "attempts": usage.attempts,
        "latency_ms": usage.latency_ms,
        "cost_usd": usage.known_cost_usd(),
        "caveats": caveats(step),
        "takes_texts": takes_texts(run, step.id),
    }
    return StepOutline.model_validate(dict(step) | computed)
