"""Executors' heartbeats, and orphans: the active runs of an executor that has gone silent.

An executor's terms are a digest of where it sends prompts, and under which keys.
"""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, case, delete, or_, select, update

from modelyard.domain.runs import ACTIVE, UNSETTLED
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import executors, runs, steps

_FORGOTTEN_AFTER_S = 3600
_THE_EXECUTOR = executors.c.name == bindparam("executor")
_LAST_SEEN = select(executors.c.seen_at).where(_THE_EXECUTOR)
# A cluster's workers share one row, and none may wait for a frozen one that has it locked.
_LOCK = _LAST_SEEN.with_for_update(skip_locked=True)
_NOW = select(NOW)
_MARK_ALIVE = upsert(
    executors,
    lambda new: new.on_conflict_do_update(
        index_elements=["name"], set_={"seen_at": new.excluded.seen_at, "terms": new.excluded.terms}
    ),
)


class Heartbeat(NamedTuple):
    """When a heartbeat was stored, and how long after its executor's last one."""

    at: float
    after_s: float


class Orphan(NamedTuple):
    """A run whose executor is silent. Its terms are None if that executor recorded none."""

    run_id: str
    executor_id: str
    terms: str | None
    deadline_at: float


def mark_alive(unit: UnitOfWork, terms: str) -> Heartbeat:
    sql, me = unit.sql, {"executor": unit.executor_id}
    now = sql.execute(_NOW).scalar_one()
    seen_at = sql.scalar(_LOCK, me)
    if seen_at is not None or sql.scalar(_LAST_SEEN, me) is None:
        row = {"name": unit.executor_id, "seen_at": now, "terms": terms}
        sql.execute(_MARK_ALIVE[sql.dialect.name], row)
    return Heartbeat(now, now - (seen_at or now))


def mark_gone(unit: UnitOfWork) -> None:
    """Let another executor adopt this one's runs at once. Its terms stay, to say which may."""
    unit.sql.execute(
        update(executors).where(executors.c.name == unit.executor_id).values(seen_at=0)
    )


def forget_the_gone(sql: Connection) -> None:
    with_runs = select(runs.c.executor_id).where(runs.c.status.in_(ACTIVE))
    is_gone = executors.c.seen_at < NOW - _FORGOTTEN_AFTER_S
    sql.execute(delete(executors).where(is_gone, executors.c.name.not_in(with_runs)))


def postpone_deadlines(unit: UnitOfWork, paused_at: float, paused_s: float) -> None:
    """Give this executor's runs back the time for which it was paused."""
    mine = (runs.c.executor_id == unit.executor_id) & runs.c.status.in_(ACTIVE)
    began_earlier = runs.c.deadline_at - runs.c.deadline_s < paused_at
    later = update(runs).values(deadline_at=runs.c.deadline_at + paused_s)
    unit.sql.execute(later.where(mine, began_earlier))


def find_orphans(
    unit: UnitOfWork, horizon: float | None = None, run_id: str | None = None
) -> list[Orphan]:
    """The runs of other executors that had been silent for a lease by `horizon`, or else now."""
    silent = executors.c.seen_at < (NOW if horizon is None else horizon) - unit.limits.lease_s
    orphans = (
        select(runs.c.id, runs.c.executor_id, executors.c.terms, runs.c.deadline_at)
        .outerjoin(executors, executors.c.name == runs.c.executor_id)
        .where(runs.c.status.in_(ACTIVE), runs.c.executor_id != unit.executor_id)
        .where(or_(executors.c.name.is_(None), silent))
    )
    if run_id:
        orphans = orphans.where(runs.c.id == run_id)
    return [Orphan(*row) for row in unit.sql.execute(orphans)]


def adopt(unit: UnitOfWork, run_id: str) -> None:
    """Take over a run, if it is an orphan. Its running steps keep their leases until they lapse."""
    if (run := unit.lock_run(run_id)) is None or not find_orphans(unit, run_id=run_id):
        return
    run.executor_id = unit.executor_id
    unit.sql.execute(
        update(steps)
        .where(steps.c.run_id == run_id, steps.c.status.in_(UNSETTLED))
        .values(
            executor_id=unit.executor_id,
            due_at=case((steps.c.status == "queued", NOW - 1), else_=steps.c.due_at),
        )
    )
