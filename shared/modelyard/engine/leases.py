"""A worker's hold on a step. Every write is fenced by the lease's token."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import select, tuple_, update

from modelyard.accounting.budgets import check_budgets, lock_budget
from modelyard.accounting.store import add_to_spend, insert_attempts, record_verdict
from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, ChainCursor, Deferred, OverBudget
from modelyard.engine.lifecycle import advance_if_idle
from modelyard.engine.scheduling import (
    HAS_LEASE,
    REPUBLISH_AFTER_S,
    UNCLAIMED,
    call_columns,
    enqueue_ready,
    settle,
)
from modelyard.engine.unit_of_work import (
    MESSAGE_COLUMNS,
    UPDATE_STEP,
    RunRow,
    UnitOfWork,
    message_for,
)
from modelyard.engine.workflow import ClaimedStep, NextCall, StepOutcome
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import steps

_UPDATE_LEASED = UPDATE_STEP.where(HAS_LEASE)
_REQUEUE = _UPDATE_LEASED.returning(*MESSAGE_COLUMNS)


def record_attempts(
    unit: UnitOfWork, run: RunRow, by_step: Iterable[tuple[str, Sequence[Attempt]]]
) -> None:
    """It can be repeated, and needs no lease: a fenced worker's calls were paid for too."""
    sql, attempts = unit.sql, {each.id: (id, each) for id, attempts in by_step for each in attempts}
    rows = [each.model_dump() | {"run_id": run.id, "step_id": id} for id, each in attempts.values()]
    new = [attempts[id][1] for id in insert_attempts(sql, rows)]
    run.cost_usd += sum(attempt.cost_usd or 0.0 for attempt in new)
    run.unpriced_attempts += sum(attempt.cost_usd is None for attempt in new)
    add_to_spend(sql, run.owner, new)


@dataclass(frozen=True)
class Lease:
    run_id: str
    step_id: str
    token: str
    kind: str
    owner: str
    interactive: bool
    capped: bool
    claimed: ClaimedStep
    cursor: ChainCursor

    @property
    def key(self) -> dict[str, Any]:
        return {"run": self.run_id, "step": self.step_id, "token": self.token}


class StepCompletion(NamedTuple):
    lease: Lease
    attempts: Sequence[Attempt]
    outcome: StepOutcome


def renew(unit: UnitOfWork, tokens: Collection[str]) -> set[str]:
    """Extend these leases, and return the tokens of those that still hold."""
    mine = steps.c.lease_token.in_(tokens) & (steps.c.due_at > 0)
    # A locked row is being settled or cancelled; waiting for it could deadlock.
    free = select(steps.c.run_id, steps.c.id).where(mine).with_for_update(skip_locked=True)
    unit.sql.execute(
        update(steps)
        .where(tuple_(steps.c.run_id, steps.c.id).in_(free.correlate(None)))
        .values(due_at=NOW + unit.limits.lease_s)
    )
    return set(unit.sql.scalars(select(steps.c.lease_token).where(mine)))


def reserve(
    unit: UnitOfWork, lease: Lease, attempts: Sequence[Attempt], usd: float
) -> OverBudget | Deferred | None:
    """Settle the last attempt's reservation and make the next one's. It ends with the lease."""
    monthly_budget = lock_budget(unit, lease.owner)
    if (run := unit.lock_run(lease.run_id)) is None:
        return Deferred(0)
    record_attempts(unit, run, [(lease.step_id, attempts)])
    freed = lease.key | {
        "reserved_usd": 0.0,
        "cursor": lease.cursor.model_dump(exclude_defaults=True),
    }
    if not unit.sql.execute(_UPDATE_LEASED, freed).rowcount:
        return Deferred(0)
    refusal = check_budgets(unit, run, monthly_budget, usd)
    if usd and not refusal:
        unit.sql.execute(_UPDATE_LEASED, lease.key | {"reserved_usd": usd})
    return refusal


def complete(unit: UnitOfWork, finishes: Sequence[StepCompletion]) -> list[bool]:
    """Store the results of some steps of one run, but none whose lease has passed to another."""
    if (run := unit.lock_run(finishes[0].lease.run_id)) is None:
        return [False] * len(finishes)
    record_attempts(unit, run, [(lease.step_id, attempts) for lease, attempts, _ in finishes])
    ends = [(lease.step_id, lease.token, outcome) for lease, _, outcome in finishes]
    stored = settle(unit, run, ends)
    for each in compress(finishes, stored):
        record_verdict(unit, each.outcome.verdict)
    if any(stored):
        advance_if_idle(unit, run)
        enqueue_ready(unit, run.owner, run.interactive)
    return stored


def note_progress(unit: UnitOfWork, lease: Lease, lines: Sequence[str]) -> None:
    run = unit.lock_run(lease.run_id)
    if run and unit.sql.execute(_UPDATE_LEASED, lease.key | {"progress": lines}).rowcount:
        unit.announce(run, "step", "running", step=lease.step_id, progress=lines[-1])


def defer(unit: UnitOfWork, lease: Lease, attempts: Sequence[Attempt], wait_s: float) -> None:
    """Put the step back, to be published now or, by the sweep, after `wait_s`."""
    _requeue(
        unit, lease, attempts, wait_s, {"cursor": lease.cursor.model_dump(exclude_defaults=True)}
    )


def continue_step(
    unit: UnitOfWork, lease: Lease, attempts: Sequence[Attempt], next_call: NextCall
) -> bool:
    """Put the step back with its next call, so that any worker can carry on from here."""
    columns = call_columns(next_call.call, next_call.state) | {"progress": [next_call.progress]}
    if not _requeue(unit, lease, attempts, 0, columns | {"lost_leases": 0}, next_call.progress):
        return False
    record_verdict(unit, next_call.verdict)
    return True


def _requeue(
    unit: UnitOfWork,
    lease: Lease,
    attempts: Sequence[Attempt],
    wait_s: float,
    columns: Json,
    progress: str | None = None,
) -> bool:
    if (run := unit.lock_run(lease.run_id)) is None:
        return False
    record_attempts(unit, run, [(lease.step_id, attempts)])
    queued = UNCLAIMED | {
        "status": "queued",
        "queued_at": run.now + wait_s,
        "due_at": run.now + (wait_s or REPUBLISH_AFTER_S),
        "times_sent": 0 if wait_s else 1,
    }
    if (step := unit.sql.execute(_REQUEUE, lease.key | queued | columns).first()) is None:
        return False
    if not wait_s:
        unit.outbox.to_run.append(message_for(step))
    unit.announce(run, "step", "queued", step=lease.step_id, progress=progress)
    return True
