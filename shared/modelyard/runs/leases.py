"""A worker's hold on a step. Every write is fenced by the lease's token."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import select, tuple_, update

from modelyard.gateway.calls import Attempt, Deferred, OverBudget, Walk
from modelyard.runs.accounting import check_budgets, lock_budget, record_attempts, record_verdict
from modelyard.runs.change import (
    TICKET_COLUMNS,
    UPDATE_STEP,
    Change,
    ticket_for,
)
from modelyard.runs.lifecycle import advance_if_idle
from modelyard.runs.model import Json
from modelyard.runs.scheduling import (
    HELD,
    REPUBLISH_AFTER_S,
    UNCLAIMED,
    call_columns,
    release,
    settle,
)
from modelyard.runs.workflow import Again, Ending, Turn
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import steps

_UPDATE_HELD = UPDATE_STEP.where(HELD)
_PUT_BACK = _UPDATE_HELD.returning(*TICKET_COLUMNS)


@dataclass(frozen=True)
class Lease:
    run_id: str
    step_id: str
    token: str
    kind: str
    owner: str
    urgent: bool
    capped: bool
    turn: Turn
    walk: Walk

    @property
    def key(self) -> dict[str, Any]:
        return {"run": self.run_id, "step": self.step_id, "token": self.token}


class Finish(NamedTuple):
    lease: Lease
    made: Sequence[Attempt]
    ending: Ending


def renew(change: Change, tokens: Collection[str]) -> set[str]:
    """Extend these leases, and return the tokens of those that still hold."""
    mine = steps.c.lease_token.in_(tokens) & (steps.c.due_at > 0)
    # A locked row is being settled or cancelled; waiting for it could deadlock.
    free = select(steps.c.run_id, steps.c.id).where(mine).with_for_update(skip_locked=True)
    change.sql.execute(
        update(steps)
        .where(tuple_(steps.c.run_id, steps.c.id).in_(free.correlate(None)))
        .values(due_at=NOW + change.limits.lease_s)
    )
    return set(change.sql.scalars(select(steps.c.lease_token).where(mine)))


def reserve(
    change: Change, lease: Lease, made: Sequence[Attempt], usd: float
) -> OverBudget | Deferred | None:
    """Settle the last attempt's reservation and make the next one's. It ends with the lease."""
    monthly_budget = lock_budget(change, lease.owner)
    if (run := change.lock_run(lease.run_id)) is None:
        return Deferred(0)
    record_attempts(change, run, [(lease.step_id, made)])
    freed = lease.key | {"reserved_usd": 0.0, "walk": lease.walk.model_dump(exclude_defaults=True)}
    if not change.sql.execute(_UPDATE_HELD, freed).rowcount:
        return Deferred(0)
    refusal = check_budgets(change, run, monthly_budget, usd)
    if usd and not refusal:
        change.sql.execute(_UPDATE_HELD, lease.key | {"reserved_usd": usd})
    return refusal


def finish(change: Change, finishes: Sequence[Finish]) -> list[bool]:
    """Store the results of some steps of one run, but none whose lease has passed to another."""
    if (run := change.lock_run(finishes[0].lease.run_id)) is None:
        return [False] * len(finishes)
    record_attempts(change, run, [(lease.step_id, made) for lease, made, _ in finishes])
    ends = [(lease.step_id, lease.token, ending) for lease, _, ending in finishes]
    stored = settle(change, run, ends)
    for each in compress(finishes, stored):
        record_verdict(change, each.ending.verdict)
    if any(stored):
        advance_if_idle(change, run)
        release(change, run.owner, run.urgent)
    return stored


def note_progress(change: Change, lease: Lease, lines: Sequence[str]) -> None:
    run = change.lock_run(lease.run_id)
    if run and change.sql.execute(_UPDATE_HELD, lease.key | {"progress": lines}).rowcount:
        change.announce(run, "step", "running", step=lease.step_id, progress=lines[-1])


def defer(change: Change, lease: Lease, made: Sequence[Attempt], wait_s: float) -> None:
    """Put the step back, to be published now or, by the sweep, after `wait_s`."""
    _put_back(change, lease, made, wait_s, {"walk": lease.walk.model_dump(exclude_defaults=True)})


def go_again(change: Change, lease: Lease, made: Sequence[Attempt], again: Again) -> bool:
    """Put the step back with its next call, so that any worker can carry on from here."""
    columns = call_columns(again.call, again.state) | {"progress": [again.progress]}
    if not _put_back(change, lease, made, 0, columns | {"lost_leases": 0}, again.progress):
        return False
    record_verdict(change, again.verdict)
    return True


def _put_back(
    change: Change,
    lease: Lease,
    made: Sequence[Attempt],
    wait_s: float,
    columns: Json,
    progress: str | None = None,
) -> bool:
    if (run := change.lock_run(lease.run_id)) is None:
        return False
    record_attempts(change, run, [(lease.step_id, made)])
    queued = UNCLAIMED | {
        "status": "queued",
        "queued_at": run.now + wait_s,
        "due_at": run.now + (wait_s or REPUBLISH_AFTER_S),
        "times_sent": 0 if wait_s else 1,
    }
    if (step := change.sql.execute(_PUT_BACK, lease.key | queued | columns).first()) is None:
        return False
    if not wait_s:
        change.effects.to_run.append(ticket_for(step))
    change.announce(run, "step", "queued", step=lease.step_id, progress=progress)
    return True
