"""The work in hand. It is read from SQL: Celery's queues hold repeats, and omit held-back steps."""

from dataclasses import dataclass

from sqlalchemy import Connection, String, cast, func, select

from modelyard.catalog.schema import Rung
from modelyard.gateway.calls import Need, Walk
from modelyard.runs.model import MOVING, RunStatus, StepStatus
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import runs, steps

OPEN_RUNS: tuple[RunStatus, ...] = (*MOVING, "waiting")
RUNNABLE_STEPS: tuple[StepStatus, ...] = ("ready", "queued", "running")

_RUNS = select(runs.c.status, func.count()).where(runs.c.status.in_(OPEN_RUNS)).group_by("status")
_ALIKE = (steps.c.status, steps.c.owner, cast(steps.c.walk, String))
_STEPS = (
    select(*_ALIKE, func.count(), NOW - func.min(steps.c.queued_at))
    .where(steps.c.run_id.in_(select(runs.c.id).where(runs.c.status.in_(MOVING))))
    .where(steps.c.status.in_(RUNNABLE_STEPS))
    .group_by(*_ALIKE)
)


@dataclass(frozen=True)
class StepGroup:
    """Steps with one status, which the same workers could take."""

    status: StepStatus
    rungs: list[Rung]
    need: Need
    count: int
    longest_wait_s: float


def open_runs(sql: Connection) -> dict[RunStatus, int]:
    return dict.fromkeys(OPEN_RUNS, 0) | dict(sql.execute(_RUNS).all())


def runnable_steps(sql: Connection) -> list[StepGroup]:
    groups = []
    for status, owner, walk_json, count, since_queued_s in sql.execute(_STEPS):
        walk = Walk.model_validate_json(walk_json)
        # A step that was told to come back later has not started to wait until then.
        wait_s = max(since_queued_s or 0.0, 0.0) if status == "queued" else 0.0
        groups.append(StepGroup(status, walk.rungs, Need(owner, walk.place), count, wait_s))
    return groups
