"""The sweep: idempotent repairs, decided from SQL alone, that any worker may make at any time."""

import random
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from sqlalchemy import ColumnElement, Select, and_, case, delete, literal, select, tuple_, update

from modelyard.accounting.totals import catch_up_totals
from modelyard.base.errors import Unavailable
from modelyard.domain.calls import Call
from modelyard.domain.runs import ACTIVE, UNSETTLED, RunError, StepResult
from modelyard.engine.lifecycle import advance_if_idle, close_phase, stop
from modelyard.engine.rows import MESSAGE_COLUMNS, UPDATE_STEP, load_work, message_for
from modelyard.engine.scheduling import REPUBLISH_AFTER_S, UNCLAIMED, enqueue_ready, settle
from modelyard.engine.unit_of_work import Transactions, UnitOfWork
from modelyard.engine.workflow import StepOutcome
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import attempts, executors, phases, runs, steps

Repair = Callable[[UnitOfWork], object]

INTERRUPTED_EDIT = (
    "its worker stopped while it was editing the working tree, so it was not run again; "
    "see `git status` for what it left"
)
_LONGEST_REPUBLISH_S = 15.0
_BATCH = 1000
_CHAT_SAMPLES_KEPT_S = 86400
_MARK_ALIVE = upsert(
    executors,
    lambda new: new.values(seen_at=NOW).on_conflict_do_update(
        index_elements=["name"], set_={"seen_at": NOW}
    ),
)


class Sweeper:
    """Finds and makes the sweep's repairs, and prunes old runs.

    An orphan is a run whose embedded process has gone.
    """

    def __init__(self, transactions: Transactions, *, adopts_all_orphans: bool) -> None:
        self._transactions = transactions
        self._adoptable: set[str] | None = None if adopts_all_orphans else set()

    def also_adopt(self, run_id: str) -> None:
        """Take this run over if it is an orphan, even in a process that leaves others alone."""
        if self._adoptable is not None:
            self._adoptable.add(run_id)

    async def mark_alive(self) -> None:
        await self._transactions.run(mark_executor_alive, "maintenance", durable=False)

    async def repair(self, *, reaps: bool, resends: bool) -> None:
        """Make the repairs that are due; see `find_repairs`."""
        adoptable = None if self._adoptable is None else list(self._adoptable)
        find = partial(find_repairs, reaps=reaps, adoptable=adoptable, resends=resends)
        for repair in await self._transactions.run(find, "maintenance", durable=False):
            await self._transactions.run(repair, "maintenance", durable=False)

    async def republish_all(self) -> None:
        """Publish every queued step again, because a wiped Redis has lost their messages."""
        await self._transactions.run(_republish_all, "maintenance")

    async def prune(self) -> None:
        """Delete the runs that are past retention."""
        # First, so that the metrics keep the attempts that are about to go.
        await catch_up_totals(self._transactions.database)
        while await self._transactions.run(_prune_batch, "bulk"):
            pass

    async def leave(self) -> None:
        """Mark this executor as gone, so that another may adopt its runs at once."""
        with suppress(Unavailable):
            await self._transactions.run(_mark_executor_gone, "interactive")


def mark_executor_alive(unit: UnitOfWork) -> None:
    unit.sql.execute(_MARK_ALIVE[unit.sql.dialect.name], {"name": unit.executor_id})


def _mark_executor_gone(unit: UnitOfWork) -> None:
    unit.sql.execute(delete(executors).where(executors.c.name == unit.executor_id))


def find_repairs(
    unit: UnitOfWork, *, reaps: bool, adoptable: Collection[str] | None, resends: bool
) -> list[Repair]:
    """The repairs that are due. Each is a transaction of its own, so none holds two runs' locks.

    With `reaps`, lapsed leases are ended, and the orphans among `adoptable` are taken over; None
    stands for all runs. With `resends`, steps that nobody has claimed are published again.
    """
    repairs: list[Repair] = []
    active = select(runs.c.id).where(runs.c.status.in_(ACTIVE)).limit(_BATCH)
    if reaps and (adoptable is None or adoptable):
        orphans = active.where(
            runs.c.executor_id != unit.executor_id, runs.c.executor_id.not_in(_live_executors(unit))
        )
        if adoptable:
            orphans = orphans.where(runs.c.id.in_(adoptable))
        repairs += [partial(_adopt, run_id=run_id) for run_id in unit.sql.scalars(orphans)]
    if reaps:
        lapsed = select(steps.c.run_id).distinct().where(_is_due(unit, "running"))
        repairs += [partial(_reap, run_id=run_id) for run_id in unit.sql.scalars(lapsed)]

    overdue = active.where(runs.c.deadline_at < NOW)
    repairs += [partial(_end_overdue, run_id=run_id) for run_id in unit.sql.scalars(overdue)]

    forgotten = (
        select(phases.c.run_id, phases.c.id)
        .join(runs)
        .where(phases.c.due_at < NOW, runs.c.executor_id == unit.executor_id)
        .limit(_BATCH)
    )
    for run_id, phase_id in unit.sql.execute(forgotten):
        repairs.append(partial(close_phase, run_id=run_id, phase_id=phase_id, by="sweep"))
    return [*repairs, partial(_publish_what_is_due, resends=resends)]


def _republish_all(unit: UnitOfWork) -> None:
    _republish(unit, _is_due(unit, "queued", by=NOW + _LONGEST_REPUBLISH_S), times_sent=literal(0))


def _prune_batch(unit: UnitOfWork) -> bool:
    """Delete a batch of the runs that are past retention. True if there may be more."""
    unit.sql.execute(delete(executors).where(executors.c.seen_at < NOW - 3600))
    of_chats = attempts.c.run_id.is_(None) & (attempts.c.started_at < NOW - _CHAT_SAMPLES_KEPT_S)
    unit.sql.execute(delete(attempts).where(of_chats))
    if unit.limits.retention_days is None:
        return False
    cutoff = NOW - unit.limits.retention_days * 86400
    old = select(runs.c.id).where(runs.c.created_at < cutoff, runs.c.finished_at < cutoff)
    batch = old.limit(100).with_for_update(skip_locked=True).correlate(None)
    return unit.sql.execute(delete(runs).where(runs.c.id.in_(batch))).rowcount > 0


def _live_executors(unit: UnitOfWork) -> Select[str]:
    return select(executors.c.name).where(executors.c.seen_at > NOW - unit.limits.lease_s)


def _is_due(unit: UnitOfWork, status: str, by: ColumnElement[float] = NOW) -> ColumnElement[bool]:
    return and_(
        steps.c.due_at < by, steps.c.status == status, steps.c.executor_id == unit.executor_id
    )


def _adopt(unit: UnitOfWork, run_id: str) -> None:
    """Take over an orphaned run, unless its executor has come back."""
    run = unit.lock_run(run_id)
    if run is None or run.status not in ACTIVE:
        return
    if run.executor_id in unit.sql.scalars(_live_executors(unit)).all():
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
    _reap(unit, run_id)


def _reap(unit: UnitOfWork, run_id: str) -> None:
    """Requeue a run's steps whose leases have lapsed, or fail those that must not run again."""
    if (run := unit.lock_run(run_id)) is None:
        return
    lapsed = unit.sql.execute(
        select(*MESSAGE_COLUMNS, steps.c.lost_leases, steps.c.model, steps.c.lease_token)
        .add_columns(steps.c.work)
        .where(steps.c.run_id == run_id, _is_due(unit, "running"))
        .with_for_update()
    ).all()
    for step in lapsed:
        lost = step.lost_leases + 1
        work = load_work(step.work)
        in_place = isinstance(work, Call) and work.edits_in_place
        if in_place or lost >= unit.limits.max_lost_leases:
            died = f"its worker died {lost} times while running it; resume the run to try again"
            error = INTERRUPTED_EDIT if in_place else died
            outcome = StepOutcome("failed", StepResult(model=step.model, error=error))
            settle(unit, run, [(step.id, step.lease_token, outcome)])
            if step.phase_id:
                unit.outbox.to_report.append(message_for(step))
            continue

        # Steps that keep dying together are spread out, so that the one at fault dies alone.
        wait_s = random.uniform(0, unit.limits.lease_s * (lost - 2)) if lost > 2 else -1
        queued = {
            "status": "queued",
            "queued_at": run.now + wait_s,
            "due_at": run.now + wait_s,
            "times_sent": 0,
            "lost_leases": lost,
        }
        unit.sql.execute(UPDATE_STEP, {"run": run_id, "step": step.id} | UNCLAIMED | queued)
        unit.announce(run, "step", "queued", step=step.id)
    advance_if_idle(unit, run)


def _end_overdue(unit: UnitOfWork, run_id: str) -> None:
    run = unit.lock_run(run_id)
    if run and run.status in ACTIVE and run.deadline_at < run.now:
        message = f"the run passed its deadline of {run.deadline_s:g} s; resume it to go on"
        stop(unit, run, "failed", RunError(code="deadline_exceeded", message=message))


def _publish_what_is_due(unit: UnitOfWork, *, resends: bool) -> None:
    due = _is_due(unit, "queued")
    _republish(unit, due if resends else due & (steps.c.times_sent == 0), steps.c.times_sent)
    windows = select(runs.c.owner, runs.c.interactive).distinct()
    active = windows.where(runs.c.status.in_(ACTIVE), runs.c.executor_id == unit.executor_id)
    for owner, interactive in unit.sql.execute(active).all():
        enqueue_ready(unit, owner, interactive=interactive)


def _republish(
    unit: UnitOfWork, which: ColumnElement[bool], times_sent: ColumnElement[int]
) -> None:
    """Publish steps again. A repeat is harmless, but they are spaced ever wider."""
    due = select(steps.c.run_id, steps.c.id).where(which).with_for_update(skip_locked=True)
    wait_s = REPUBLISH_AFTER_S * (times_sent + 1)
    capped_wait_s = case((wait_s > _LONGEST_REPUBLISH_S, _LONGEST_REPUBLISH_S), else_=wait_s)
    republished = unit.sql.execute(
        update(steps)
        .where(tuple_(steps.c.run_id, steps.c.id).in_(due.correlate(None)))
        .values(due_at=NOW + capped_wait_s, times_sent=times_sent + 1)
        .returning(*MESSAGE_COLUMNS)
    )
    unit.outbox.to_run += map(message_for, republished)
