"""Writes for a claimed step. Each is fenced by the token of the step's lease."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, tuple_, update

from modelyard.accounting.budgets import Grant, budgets_of, grant, lock_budget
from modelyard.accounting.quotes import Quote
from modelyard.accounting.reservations import Reservation, hold, release
from modelyard.accounting.store import add_to_spend, insert_attempts, record_verdict
from modelyard.accounting.usage import UsageTotals
from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, Deferred
from modelyard.domain.runs import RUNNABLE, Lease
from modelyard.engine.lifecycle import advance_if_idle
from modelyard.engine.rows import (
    MESSAGE_COLUMNS,
    STEPS_OF_THE_RUN,
    UPDATE_STEP,
    RunRow,
    message_for,
    work_columns,
)
from modelyard.engine.scheduling import (
    HAS_LEASE,
    REPUBLISH_AFTER_S,
    UNCLAIMED,
    enqueue_ready,
    settle,
)
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import NextCall, StepOutcome
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import steps

_UPDATE_LEASED = UPDATE_STEP.where(HAS_LEASE)
_REQUEUE = _UPDATE_LEASED.returning(*MESSAGE_COLUMNS)
_TOKENS = select(steps.c.lease_token).where(STEPS_OF_THE_RUN, steps.c.id.in_(bindparam("ids")))
_RUNNABLE = select(func.count()).where(STEPS_OF_THE_RUN, steps.c.status.in_(RUNNABLE))


def record_attempts(
    unit: UnitOfWork, run: RunRow, by_lease: Sequence[tuple[Lease, Sequence[Attempt]]]
) -> None:
    """Store attempts in place of their leases' reservations, and add their cost to the spend.

    It can be repeated, and a lease need not hold: a fenced worker's calls were paid for too.
    """
    run.cost_usd -= release(unit.sql, [lease.token for lease, _ in by_lease])
    by_id = {}
    rows = []
    for lease, attempts in by_lease:
        for attempt in attempts:
            if attempt.id not in by_id:
                by_id[attempt.id] = attempt
                rows.append(attempt.model_dump() | {"run_id": run.id, "step_id": lease.step_id})

    new = [by_id[attempt_id] for attempt_id in insert_attempts(unit.sql, run.owner, rows)]
    usage = UsageTotals.of(new)
    run.cost_usd += usage.cost_usd
    run.unpriced_attempts += usage.unpriced_attempts
    add_to_spend(unit.sql, run.owner, new)


class StepQuote(NamedTuple):
    """A step's next attempt, with the earlier ones that are not yet stored."""

    lease: Lease
    attempts: Sequence[Attempt]
    quote: Quote

    @property
    def needs_no_check(self) -> bool:
        """Whether no budget applies and there is nothing to store, as for most attempts."""
        return not (self.lease.capped or self.attempts)


class StepCompletion(NamedTuple):
    """A step that has ended, with the attempts that are not yet stored."""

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


def reserve(unit: UnitOfWork, asked: Sequence[StepQuote]) -> list[Grant]:
    """Store the attempts so far of some steps of one run, and reserve for their next ones."""
    first = asked[0].lease
    if all(each.needs_no_check for each in asked):
        held = _still_held(unit, asked)
        return _hold(unit, asked, {lease.token: quote for lease, _, quote in held})

    monthly_budget = lock_budget(unit.sql, first.owner)
    if (run := unit.lock_run(first.run_id)) is None:
        return [Deferred(0)] * len(asked)
    record_attempts(unit, run, [(each.lease, each.attempts) for each in asked])
    held = _still_held(unit, asked)
    for lease, attempts, _ in held:
        if attempts:
            cursor = lease.cursor.model_dump(exclude_defaults=True)
            unit.sql.execute(_UPDATE_LEASED, _key(lease) | {"cursor": cursor})

    kept_share = max(each.quote.kept_share for each in asked)
    budgets = [each.keeping(kept_share, run) for each in budgets_of(unit.sql, run, monthly_budget)]
    # A council's members must all answer in time, so they share a small budget. A plan's can wait.
    shares_budget = budgets and run.interactive and run.steps_total > 1
    side_by_side = unit.sql.scalar(_RUNNABLE, {"run": run.id}) if shares_budget else 1
    grants = grant(budgets, [each.quote for each in held], side_by_side or 1)
    return _hold(unit, asked, dict(zip((each.lease.token for each in held), grants, strict=True)))


def _still_held(unit: UnitOfWork, asked: Sequence[StepQuote]) -> list[StepQuote]:
    these = {"run": asked[0].lease.run_id, "ids": [each.lease.step_id for each in asked]}
    tokens = set(unit.sql.scalars(_TOKENS, these))
    return [each for each in asked if each.lease.token in tokens]


def _hold(
    unit: UnitOfWork, asked: Sequence[StepQuote], by_token: Mapping[str, Grant]
) -> list[Grant]:
    """Reserve what was granted. A step with no grant has lost its lease, and is put back."""
    grants = [by_token.get(each.lease.token, Deferred(0)) for each in asked]
    reservations = [
        _reservation(each.lease, granted)
        for each, granted in zip(asked, grants, strict=True)
        if isinstance(granted, Quote) and granted.usd
    ]
    hold(unit.sql, reservations)
    return grants


def _reservation(lease: Lease, quote: Quote) -> Reservation:
    return Reservation(
        id=lease.token,
        owner=lease.owner,
        model=quote.model,
        usd=quote.usd,
        run_id=lease.run_id,
        step_id=lease.step_id,
        input_tokens=quote.input_tokens,
        output_tokens=quote.max_tokens,
    )


def complete(unit: UnitOfWork, completions: Sequence[StepCompletion]) -> list[bool]:
    """Store the results of some steps of one run, but none whose lease has passed to another."""
    if (run := unit.lock_run(completions[0].lease.run_id)) is None:
        return [False] * len(completions)
    record_attempts(unit, run, [(lease, attempts) for lease, attempts, _ in completions])
    ends = [(lease.step_id, lease.token, outcome) for lease, _, outcome in completions]
    stored = settle(unit, run, ends)
    for each in compress(completions, stored):
        record_verdict(unit.sql, each.outcome.verdict)
    if any(stored):
        advance_if_idle(unit, run)
        enqueue_ready(unit, run.owner, interactive=run.interactive)
    return stored


def note_progress(unit: UnitOfWork, lease: Lease, lines: Sequence[str]) -> None:
    run = unit.lock_run(lease.run_id)
    if run and unit.sql.execute(_UPDATE_LEASED, _key(lease) | {"progress": lines}).rowcount:
        unit.announce(run, "step", "running", step=lease.step_id, progress=lines[-1])


def defer(unit: UnitOfWork, lease: Lease, attempts: Sequence[Attempt], wait_s: float) -> None:
    """Put the step back, to be published now or, by the sweep, after `wait_s`."""
    cursor = lease.cursor.model_dump(exclude_defaults=True)
    _requeue(unit, lease, attempts, wait_s, {"cursor": cursor})


def continue_step(
    unit: UnitOfWork, lease: Lease, attempts: Sequence[Attempt], next_call: NextCall
) -> bool:
    """Put the step back with its next call, so that any worker can carry on from here."""
    columns = work_columns(next_call.call, next_call.state) | {"progress": [next_call.progress]}
    if not _requeue(unit, lease, attempts, 0, columns | {"lost_leases": 0}, next_call.progress):
        return False
    record_verdict(unit.sql, next_call.verdict)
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
    record_attempts(unit, run, [(lease, attempts)])

    queued = UNCLAIMED | {
        "status": "queued",
        "queued_at": run.now + wait_s,
        "due_at": run.now + (wait_s or REPUBLISH_AFTER_S),
        "times_sent": 0 if wait_s else 1,
    }
    if (step := unit.sql.execute(_REQUEUE, _key(lease) | queued | columns).first()) is None:
        return False
    if not wait_s:
        unit.outbox.to_run.append(message_for(step))
    unit.announce(run, "step", "queued", step=lease.step_id, progress=progress)
    return True


def _key(lease: Lease) -> Json:
    return {"run": lease.run_id, "step": lease.step_id, "token": lease.token}
