"""Look at runs, and stop or restart them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, field_validator

from modelyard.callers import Caller
from modelyard.documents import parse_json
from modelyard.errors import NotFound
from modelyard.operations.operation import RunId, Usd
from modelyard.runs.model import MOVING, Given, RunStatus
from modelyard.runs.views import RunRef, RunSummary, RunView
from modelyard.validation import Strict, Text, brief, suggest

if TYPE_CHECKING:
    from modelyard.service import Service


class RunRequest(Strict):
    run_id: RunId


class GetRunRequest(RunRequest):
    step: str | None = Field(None, description="Only this step.")
    offset: int = Field(0, ge=0, description="Where to go on reading a long result.")


class ListRunsRequest(Strict):
    status: RunStatus | None = None
    kind: str | None = Field(None, pattern=r"^\w{1,32}$")
    limit: int = Field(20, ge=1, le=100)
    offset: int = Field(0, ge=0, le=10**9)


class ResumeRequest(RunRequest):
    outputs: dict[str, Text] = Field(default_factory=dict, description="Your output, by step id.")
    context: dict[str, Text] = Field(default_factory=dict, description="What a step asked for.")
    max_cost_usd: Usd | None = Field(None, description="A new cap for the run.")
    background: bool = False

    @field_validator("outputs", "context", mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return (
            parse_json(value, "this map of step ids to texts") if isinstance(value, str) else value
        )


class RunList(BaseModel):
    runs: list[RunSummary]


async def get_run(service: Service, caller: Caller, request: GetRunRequest) -> RunView:
    run = await service.engine.view(request.run_id, caller.sees)
    if request.step is not None:
        ids = [step.id for step in run.steps]
        if request.step not in ids:
            raise NotFound(f"there is no step {brief(request.step)}; {suggest(request.step, ids)}")
        run.steps, run.result = [run.steps[ids.index(request.step)]], None
    workers = await service.workers(alive=True) if run.status in MOVING else None
    if workers is not None and not any(worker.takes_steps_of(run.owner) for worker in workers):
        run.note = "no worker is alive, so steps stay queued; start one with `modelyard worker`"
    return run


async def list_runs(service: Service, caller: Caller, request: ListRunsRequest) -> RunList:
    runs = await service.engine.summaries(
        caller.sees, request.status, request.kind, request.limit, request.offset
    )
    return RunList(runs=runs)


async def cancel_run(service: Service, caller: Caller, request: RunRequest) -> RunRef:
    await service.engine.cancel(request.run_id, caller.sees)
    return RunRef(id=request.run_id)


async def resume_run(service: Service, caller: Caller, request: ResumeRequest) -> RunRef:
    given = Given(request.outputs, request.context, request.max_cost_usd)
    await service.engine.resume(request.run_id, caller.sees, given)
    return RunRef(id=request.run_id)
