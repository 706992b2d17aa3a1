"""A worker's hold on a step. Every write is fenced by the lease's token."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select, tuple_, update

from modelyard.gateway.calls import Attempt, Call, Deferred, OverBudget, Walk
from modelyard.providers.messages import Attachment, Prompt
from modelyard.runs.accounting import check_budgets, lock_budget, record_attempts
from modelyard.runs.change import TICKET_COLUMNS, AnyRow, Change, Ticket, is_step, ticket_for
from modelyard.runs.lifecycle import advance_if_idle
from modelyard.runs.model import UNSETTLED, StepResult, StepStatus
from modelyard.runs.scheduling import REPUBLISH_AFTER_S, UNCLAIMED, release, settle
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import run_texts, runs, steps, users


@dataclass(frozen=True)
class Lease:
    run_id: str
    step_id: str
    token: str
    owner: str
    urgent: bool
    capped: bool
    call: Call
    prompt: Prompt
    walk: Walk

    @property
    def is_held(self) -> ColumnElement[bool]:
        return is_step(self.run_id, self.step_id) & (steps.c.lease_token == self.token)


@dataclass(frozen=True)
class Settled:
    """The ticket's step needs no more work, as far as the ticket's chord is concerned."""

    status: str
    model: str | None = None


def claim(change: Change, ticket: Ticket) -> Lease | Settled | None:
    """Take a queued step. None means that it is somebody else's, or not yet anybody's."""
    run = change.sql.execute(
        select(runs, run_texts.c.context, users.c.monthly_budget_usd)
        .join(run_texts)
        .outerjoin(users, users.c.name == runs.c.owner)
        .where(runs.c.id == ticket.run_id)
    ).first()
    if run is None:
        return Settled("pruned")
    if run.status == "queued":
        starting = update(runs).where(runs.c.id == run.id, runs.c.status == "queued")
        if change.sql.execute(starting.values(status="running")).rowcount:
            change.announce(run, "run", "running")
    token = secrets.token_hex(12)
    step = change.sql.execute(
        update(steps)
        .where(
            is_step(run.id, ticket.step_id),
            steps.c.status == "queued",
            steps.c.phase_id == ticket.phase_id,
        )
        .values(status="running", lease_token=token, due_at=NOW + change.limits.lease_s)
        .returning(steps.c.call, steps.c.walk, steps.c.needs)
    ).first()
    if step is None:
        return _why_not_claimed(change, ticket)
    change.announce(run, "step", "running", step=ticket.step_id)
    call = Call.model_validate(step.call)
    attachments = _outputs_of(change, run.id, step.needs)
    return Lease(
        run_id=run.id,
        step_id=ticket.step_id,
        token=token,
        owner=run.owner,
        urgent=run.urgent,
        capped=run.max_cost_usd is not None or run.monthly_budget_usd is not None,
        call=call,
        prompt=Prompt(call.text, call.system, run.context, call.history, attachments),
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
    spent = run.cost_usd + record_attempts(change, run, lease.step_id, made)
    held = update(steps).where(lease.is_held)
    walk = lease.walk.model_dump(exclude_defaults=True)
    if not change.sql.execute(held.values(reserved_usd=0.0, walk=walk)).rowcount:
        return Deferred(0)
    refusal = check_budgets(change, run, spent, monthly_budget, usd)
    if usd and not refusal:
        change.sql.execute(held.values(reserved_usd=usd))
    return refusal


def finish(
    change: Change, lease: Lease, made: Sequence[Attempt], status: StepStatus, result: StepResult
) -> bool:
    """Store the step's result, unless its lease has passed to somebody else."""
    if (run := _book(change, lease, made)) is None:
        return False
    run = settle(change, run, lease.step_id, status, result)
    advance_if_idle(change, run)
    release(change, run.owner, run.urgent)
    return True


def defer(change: Change, lease: Lease, made: Sequence[Attempt], wait_s: float) -> None:
    """Put the step back, to be published now or, by the sweep, after `wait_s`."""
    if (run := _book(change, lease, made)) is None:
        return
    values = UNCLAIMED | {
        "status": "queued",
        "due_at": NOW + (wait_s or REPUBLISH_AFTER_S),
        "times_sent": 0 if wait_s else 1,
        "walk": lease.walk.model_dump(exclude_defaults=True),
    }
    back = update(steps).where(lease.is_held).values(values).returning(*TICKET_COLUMNS)
    ticket = ticket_for(change.sql.execute(back).one())
    if not wait_s:
        change.effects.to_run.append(ticket)
    change.announce(run, "step", "queued", step=lease.step_id)


def _book(change: Change, lease: Lease, made: Sequence[Attempt]) -> AnyRow | None:
    """Record the attempts; return the locked run if the lease still holds."""
    if (run := change.lock_run(lease.run_id)) is None:
        return None
    record_attempts(change, run, lease.step_id, made)
    return run if change.sql.scalar(select(steps.c.id).where(lease.is_held)) else None


def _why_not_claimed(change: Change, ticket: Ticket) -> Settled | None:
    step = change.sql.execute(
        select(steps.c.status, steps.c.phase_id).where(is_step(ticket.run_id, ticket.step_id))
    ).one()
    if step.phase_id != ticket.phase_id:
        return Settled("resumed")
    return None if step.status in UNSETTLED else Settled(step.status)


def _outputs_of(change: Change, run_id: str, needs: Sequence[str]) -> tuple[Attachment, ...]:
    if not needs:
        return ()
    # Only answers: a failure is never passed on as if it were one.
    answered = change.sql.execute(
        select(steps.c.id, steps.c.title, steps.c.result).where(
            steps.c.run_id == run_id, steps.c.id.in_(needs), steps.c.status == "succeeded"
        )
    )
    found = {row.id: _attachment(row) for row in answered}
    return tuple(found[id] for id in needs if id in found)


def _attachment(step: AnyRow) -> Attachment:
    result = StepResult.model_validate(step.result)
    title = f"Output of task {step.id}" + (f" ({step.title})" if step.title else "")
    if result.cut_short:
        title += ", which stopped at its token limit"
    return Attachment(title, result.output or "")
