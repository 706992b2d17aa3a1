"""The backlog of runs and steps.

It is read from SQL, because Celery's queues hold repeats and omit steps that are held back.
"""

import json
from dataclasses import dataclass

from sqlalchemy import Connection, String, cast, func, select

from modelyard.domain.calls import ChainCursor
from modelyard.domain.rungs import Rung
from modelyard.domain.runs import ACTIVE, RUNNABLE, RunStatus, StepStatus
from modelyard.domain.workers import WorkerRequirements
from modelyard.engine.rows import load_requirements
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import runs, steps

OPEN_RUNS: tuple[RunStatus, ...] = (*ACTIVE, "waiting")

_RUNS = select(runs.c.status, func.count()).where(runs.c.status.in_(OPEN_RUNS)).group_by("status")
_ALIKE = (
    steps.c.status,
    steps.c.owner,
    cast(steps.c.cursor, String),
    cast(steps.c.requirements, String),
)
_STEPS = (
    select(*_ALIKE, func.count(), NOW - func.min(steps.c.queued_at))
    .where(steps.c.run_id.in_(select(runs.c.id).where(runs.c.status.in_(ACTIVE))))
    .where(steps.c.status.in_(RUNNABLE))
    .group_by(*_ALIKE)
)


@dataclass(frozen=True)
class StepGroup:
    """Steps with one status, which the same workers could take."""

    status: StepStatus
    rungs: list[Rung]
    requirements: WorkerRequirements
    count: int
    longest_wait_s: float


def open_runs(sql: Connection) -> dict[RunStatus, int]:
    return dict.fromkeys(OPEN_RUNS, 0) | dict(sql.execute(_RUNS).all())


def runnable_steps(sql: Connection) -> list[StepGroup]:
    groups = []
    for status, owner, cursor_json, requirements_json, count, queued_s in sql.execute(_STEPS):
        rungs = ChainCursor.model_validate_json(cursor_json).rungs
        requirements = load_requirements(owner, json.loads(requirements_json))
        # A step that was told to come back later has not started to wait until then.
        wait_s = max(queued_s or 0.0, 0.0) if status == "queued" else 0.0
        groups.append(StepGroup(status, rungs, requirements, count, wait_s))
    return groups
