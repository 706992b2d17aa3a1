"""A worker's hold on a step. Every write is fenced by the lease's token."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, func, select, tuple_, update

from modelyard.gateway.calls import Attempt, Call, Deferred, OverBudget, Walk
from modelyard.runs.accounting import check_budgets, lock_budget, record_attempts, record_verdict
from modelyard.runs.change import (
    RUN_COLUMNS,
    SETTLED_STEP_COLUMNS,
    STEPS_OF_THE_RUN,
    THE_RUN,
    THE_STEP,
    TICKET_COLUMNS,
    UPDATE_STEP,
    Change,
    Run,
    Ticket,
    settled_step,
    ticket_for,
)
from modelyard.runs.lifecycle import advance_if_idle
from modelyard.runs.model import UNSETTLED, Json, SettledStep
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
from modelyard.storage.tables import run_texts, runs, steps, users

_RUN_TO_CLAIM_FROM = (
    select(run_texts.c.input, run_texts.c.context, users.c.monthly_budget_usd, *RUN_COLUMNS)
    .select_from(runs.join(run_texts).outerjoin(users, users.c.name == runs.c.owner))
    .where(THE_RUN)
)
_START_RUN = update(runs).where(THE_RUN, runs.c.status == "queued").values(status="running")
_CLAIM = (
    UPDATE_STEP.where(
        steps.c.status == "queued", func.coalesce(steps.c.phase_id, "") == bindparam("phase")
    )
    .values(status="running", due_at=NOW + bindparam("lease_s"))
    .returning(steps.c.call, steps.c.walk, steps.c.needs, steps.c.state, steps.c.supplied)
)
_UPDATE_HELD = UPDATE_STEP.where(HELD)
_PUT_BACK = _UPDATE_HELD.returning(*TICKET_COLUMNS)
_STANDING = select(steps.c.status, steps.c.phase_id).where(THE_STEP)
_NEEDED = select(*SETTLED_STEP_COLUMNS).where(STEPS_OF_THE_RUN, steps.c.id.in_(bindparam("ids")))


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


@dataclass(frozen=True)
class Settled:
    """The ticket's step needs no more work, as far as the ticket's chord is concerned."""

    status: str
    model: str | None = None


def claim(change: Change, ticket: Ticket, only_for: str | None = None) -> Lease | Settled | None:
    """Take a queued step. None means that it is somebody else's, or not yet anybody's."""
    this_run = {"run": ticket.run_id}
    if (row := change.sql.execute(_RUN_TO_CLAIM_FROM, this_run).first()) is None:
        return Settled("pruned")
    (input, context, monthly_budget_usd), run = row[:3], Run(*row[3:])
    if only_for not in (None, run.owner):
        return _why_not_claimed(change, ticket)
    if run.status == "queued" and change.sql.execute(_START_RUN, this_run).rowcount:
        change.announce(run, "run", "running")
    token = secrets.token_hex(12)
    terms = {"phase": ticket.phase_id or "", "lease_token": token, "lease_s": change.limits.lease_s}
    step = change.sql.execute(_CLAIM, {"run": run.id, "step": ticket.step_id} | terms).first()
    if step is None:
        return _why_not_claimed(change, ticket)
    change.announce(run, "step", "running", step=ticket.step_id)
    watched = change.workflows[run.kind].watched(step.state)
    turn = Turn(
        step_id=ticket.step_id,
        input=input,
        context=context,
        call=Call.model_validate(step.call),
        state=step.state,
        supplied=step.supplied or "",
        needed=_needed(change, run.id, [*step.needs, *watched]),
        age_s=run.age_s,
    )
    return Lease(
        run_id=run.id,
        step_id=ticket.step_id,
        token=token,
        kind=run.kind,
        owner=run.owner,
        urgent=run.urgent,
        capped=run.max_cost_usd is not None or monthly_budget_usd is not None,
        turn=turn,
        walk=Walk.model_validate(step.walk),
    )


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
    record_attempts(change, run, lease.step_id, made)
    freed = lease.key | {"reserved_usd": 0.0, "walk": lease.walk.model_dump(exclude_defaults=True)}
    if not change.sql.execute(_UPDATE_HELD, freed).rowcount:
        return Deferred(0)
    refusal = check_budgets(change, run, monthly_budget, usd)
    if usd and not refusal:
        change.sql.execute(_UPDATE_HELD, lease.key | {"reserved_usd": usd})
    return refusal


def finish(change: Change, lease: Lease, made: Sequence[Attempt], ending: Ending) -> bool:
    """Store the step's result, unless its lease has passed to somebody else."""
    if (run := change.lock_run(lease.run_id)) is None:
        return False
    record_attempts(change, run, lease.step_id, made)
    if not settle(change, run, lease.step_id, lease.token, ending):
        return False
    record_verdict(change, ending.verdict)
    advance_if_idle(change, run)
    release(change, run.owner, run.urgent)
    return True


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
    record_attempts(change, run, lease.step_id, made)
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


def _why_not_claimed(change: Change, ticket: Ticket) -> Settled | None:
    step = change.sql.execute(_STANDING, {"run": ticket.run_id, "step": ticket.step_id}).one()
    if step.phase_id != ticket.phase_id:
        return Settled("resumed")
    return None if step.status in UNSETTLED else Settled(step.status)


def _needed(change: Change, run_id: str, needs: Sequence[str]) -> list[SettledStep]:
    rows = change.sql.execute(_NEEDED, {"run": run_id, "ids": needs}) if needs else ()
    found = {row.id: settled_step(row) for row in rows}
    return [found[id] for id in needs]
