"""List, read and cancel Codex jobs. A job is a run, which the start of its id can name."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, StringConstraints

from modelyard.base.errors import Conflict, InvalidRequest, NotFound
from modelyard.domain.callers import Caller
from modelyard.domain.runs import ACTIVE
from modelyard.domain.views import RunRef, RunSummary, RunView
from modelyard.operations.codex import JsonFlag
from modelyard.operations.context import RunsContext
from modelyard.operations.local_inputs import WithRepo
from modelyard.workflows.codex import CODEX_KINDS, CodexInput

_ENDED_JOBS_SHOWN = 8
_JOBS_SEARCHED = 100

TaskId = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_-]{1,128}$")]


class _Lookup(WithRepo):
    as_json: JsonFlag = False


class JobRequest(_Lookup):
    """Names one Codex job, by its id or the start of it."""

    task_id: TaskId


class StatusRequest(_Lookup):
    """Asks for one Codex job's status or, with no id, for the active and recent jobs."""

    task_id: TaskId | None = None
    all: bool = False


class JobStatus(BaseModel):
    """A Codex job's status, with its last lines of progress while it is active."""

    task_id: str
    kind: str
    status: Literal["queued", "running", "completed", "failed", "cancelled"]
    title: str
    repo_path: str
    created_at: datetime
    finished_at: datetime | None
    error: str | None
    progress: list[str]


class JobList(BaseModel):
    """Codex jobs, the active ones first."""

    jobs: list[JobStatus]


async def status(context: RunsContext, caller: Caller, request: StatusRequest) -> JobList:
    if request.task_id:
        shown = [await _only_job(context, caller, request, request.task_id)]
    else:
        jobs = await _jobs(context, caller.name, request, "")
        ended = [job for job in jobs if job[0].status not in ACTIVE]
        shown = [job for job in jobs if job[0].status in ACTIVE]
        shown += ended if request.all else ended[:_ENDED_JOBS_SHOWN]
    return JobList(jobs=[await _status_of(context, run, repo) for run, repo in shown])


async def result(context: RunsContext, caller: Caller, request: JobRequest) -> RunView:
    run, _ = await _only_job(context, caller, request, request.task_id)
    if run.status in ACTIVE:
        raise Conflict(f"job {run.id} is still {run.status}; codex_status shows its progress")
    return await context.runs.view(run.id, caller.owner_filter)


async def cancel(context: RunsContext, caller: Caller, request: JobRequest) -> RunRef:
    run, _ = await _only_job(context, caller, request, request.task_id)
    if run.status not in ACTIVE:
        raise Conflict(f"job {run.id} has already ended; codex_result says how")
    await context.engine.cancel(run.id, caller.owner_filter)
    return RunRef(id=run.id)


async def _jobs(
    context: RunsContext, owner: str | None, request: _Lookup, prefix: str
) -> list[tuple[RunSummary, str]]:
    found = await context.runs.with_inputs(
        owner, CODEX_KINDS, CodexInput, id_prefix=prefix.lower(), limit=_JOBS_SEARCHED
    )
    jobs = ((run, job.location.repo) for run, job in found)
    return [(run, repo) for run, repo in jobs if request.repo_path in (None, repo)]


async def _only_job(
    context: RunsContext, caller: Caller, request: _Lookup, prefix: str
) -> tuple[RunSummary, str]:
    jobs = await _jobs(context, caller.owner_filter, request, prefix)
    if not jobs:
        raise NotFound(f"no Codex job's id starts with {prefix}; codex_status lists them")
    if len(jobs) > 1:
        raise InvalidRequest(f"{len(jobs)} jobs' ids start with {prefix}; give more of the id")
    return jobs[0]


async def _status_of(context: RunsContext, run: RunSummary, repo: str) -> JobStatus:
    steps = (await context.runs.view(run.id, run.owner)).steps if run.status in ACTIVE else []
    return JobStatus.model_validate(
        run.model_dump()
        | {
            "task_id": run.id,
            "status": "completed" if run.status == "succeeded" else run.status,
            "repo_path": repo,
            "error": run.error and run.error.message,
            "progress": [*step.progress for step in steps],
        }
    )
