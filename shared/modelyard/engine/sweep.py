"""The sweep: idempotent repairs, found in SQL, that any worker may make at any time."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from sqlalchemy import ColumnElement, and_, case, delete, literal, select, tuple_, update

from modelyard.accounting.totals import catch_up_totals
from modelyard.base.errors import Unavailable
from modelyard.domain.runs import ACTIVE, RunError
from modelyard.engine import executors, lapsed
from modelyard.engine.executors import Heartbeat, Orphan
from modelyard.engine.lapsed import LapsedLease
from modelyard.engine.lifecycle import close_phase, queue_cleanup, stop
from modelyard.engine.rows import MESSAGE_COLUMNS, message_for
from modelyard.engine.scheduling import REPUBLISH_AFTER_S, enqueue_ready
from modelyard.engine.unit_of_work import Transactions, UnitOfWork
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import attempts, phases, runs, steps

Repair = Callable[[UnitOfWork], object]

_LONGEST_REPUBLISH_S = 15.0
_BATCH = 1000
_CHAT_SAMPLES_KEPT_S = 86400


class TakeoverRules(Protocol):
    """Whose work this process may take over, which SQL alone cannot say."""

    @property
    def terms(self) -> str:
        """A digest of where this process sends prompts, and under which keys."""

    def is_alive(self, process: str) -> bool:
        """Whether a silent process is known to be only paused."""

    def may_end(self, lease: LapsedLease) -> bool: ...

    def why_it_waits(self, lease: LapsedLease) -> str | None:
        """What to tell the owner of a step whose lease is kept, if anything."""


class Sweeper:
    """Finds and makes the sweep's repairs, and prunes old runs.

    A `horizon` is the latest time, on the database's clock, by which anything is judged to be late.
    It is a value, so a pause between finding a repair and making it makes nothing later.
    """

    def __init__(self, transactions: Transactions, *, adopts_all_orphans: bool) -> None:
        self._transactions = transactions
        self._adopts_all_orphans = adopts_all_orphans
        self._resumed_here: set[str] = set()

    def also_adopt(self, run_id: str) -> None:
        """Take this run over if it becomes an orphan, on any terms: its owner has asked for it."""
        self._resumed_here.add(run_id)

    async def mark_alive(self, terms: str) -> Heartbeat:
        return await self._run(partial(executors.mark_alive, terms=terms))

    async def postpone_deadlines(self, paused_at: float, paused_s: float) -> None:
        await self._run(lambda unit: executors.postpone_deadlines(unit, paused_at, paused_s))

    async def take_over(self, rules: TakeoverRules, horizon: float) -> None:
        """Adopt orphans, and end lapsed leases, as far as the rules allow."""
        read = self._transactions.read
        for orphan in await read(partial(executors.find_orphans, horizon=horizon)):
            if rules.is_alive(orphan.executor_id):
                continue
            if orphan.deadline_at < horizon:
                await self._run(partial(_end_overdue, run_id=orphan.run_id))
            elif self._may_adopt(orphan, rules.terms):
                await self._run(partial(executors.adopt, run_id=orphan.run_id))

        to_end = defaultdict(list)
        for lease in await read(partial(lapsed.find_lapsed, horizon=horizon)):
            if rules.may_end(lease):
                to_end[lease.step.run_id].append(lease.token)
            elif (line := rules.why_it_waits(lease)) and line not in lease.progress:
                await self._run(partial(lapsed.note_wait, lease=lease, line=line))
        for run_id, tokens in to_end.items():
            await self._run(partial(lapsed.reap, run_id=run_id, tokens=tokens, horizon=horizon))

    async def repair(self, horizon: float, *, resends: bool) -> None:
        """Make the other repairs that are due; see `find_repairs`."""
        find = partial(find_repairs, horizon=horizon, resends=resends)
        for repair in await self._transactions.read(find):
            await self._run(repair)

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
            await self._run(executors.mark_gone)

    def _may_adopt(self, orphan: Orphan, terms: str) -> bool:
        on_equal_terms = self._adopts_all_orphans and orphan.terms in (None, terms)
        return on_equal_terms or orphan.run_id in self._resumed_here

    async def _run[T](self, work: Callable[[UnitOfWork], T]) -> T:
        # What a power cut undoes, the next sweep does again.
        return await self._transactions.run(work, "maintenance", durable=False)


def find_repairs(unit: UnitOfWork, *, horizon: float, resends: bool) -> list[Repair]:
    """The repairs that are due. Each is a transaction of its own, so none holds two runs' locks.

    With `resends`, steps that nobody has claimed are published again.
    """
    repairs: list[Repair] = []
    overdue = (
        select(runs.c.id)
        .where(runs.c.status.in_(ACTIVE), runs.c.executor_id == unit.executor_id)
        .where(runs.c.deadline_at < horizon, runs.c.deadline_at < NOW)
        .limit(_BATCH)
    )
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
    _republish(unit, _is_due(unit, by=NOW + _LONGEST_REPUBLISH_S), times_sent=literal(0))


def _prune_batch(unit: UnitOfWork) -> bool:
    """Delete a batch of the runs that are past retention. True if there may be more."""
    executors.forget_the_gone(unit.sql)
    of_chats = attempts.c.run_id.is_(None) & (attempts.c.started_at < NOW - _CHAT_SAMPLES_KEPT_S)
    unit.sql.execute(delete(attempts).where(of_chats))
    if unit.limits.retention_days is None:
        return False
    cutoff = NOW - unit.limits.retention_days * 86400
    old = select(runs.c.id, runs.c.status).where(
        runs.c.created_at < cutoff, runs.c.finished_at < cutoff
    )
    batch = unit.sql.execute(old.limit(100).with_for_update(skip_locked=True)).all()
    for run_id, status in batch:
        # This is the last chance for a run that ended before its cleanup could be queued.
        if status != "succeeded" and (run := unit.lock_run(run_id)):
            queue_cleanup(unit, run)
    unit.sql.execute(delete(runs).where(runs.c.id.in_([row.id for row in batch])))
    return bool(batch)


def _is_due(unit: UnitOfWork, by: ColumnElement[float] = NOW) -> ColumnElement[bool]:
    return and_(
        steps.c.due_at < by, steps.c.status == "queued", steps.c.executor_id == unit.executor_id
    )


def _end_overdue(unit: UnitOfWork, run_id: str) -> None:
    run = unit.lock_run(run_id)
    if run and run.status in ACTIVE and run.deadline_at < run.now:
        message = f"the run passed its deadline of {run.deadline_s:g} s; resume it to go on"
        stop(unit, run, "failed", RunError(code="deadline_exceeded", message=message))


def _publish_what_is_due(unit: UnitOfWork, *, resends: bool) -> None:
    due = _is_due(unit)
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
