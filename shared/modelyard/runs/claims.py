"""Take queued steps under a lease, and gather what their workflow needs to brief them."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import String, bindparam, cast, func, select, update

from modelyard.gateway.calls import Call, Walk
from modelyard.runs.change import (
    RUN_COLUMNS,
    SETTLED_STEP_COLUMNS,
    STEPS_OF_THE_RUN,
    THE_RUN,
    THE_STEP,
    AnyRow,
    Change,
    Run,
    Ticket,
    settled_step,
)
from modelyard.runs.leases import Lease
from modelyard.runs.model import UNSETTLED, SettledStep
from modelyard.runs.workflow import Turn
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import run_texts, runs, steps, users

_RUN_TO_CLAIM_FROM = (
    select(run_texts.c.input, run_texts.c.context, users.c.monthly_budget_usd, *RUN_COLUMNS)
    .select_from(runs.join(run_texts).outerjoin(users, users.c.name == runs.c.owner))
    .where(THE_RUN)
)
_START_RUN = update(runs).where(THE_RUN, runs.c.status == "queued").values(status="running")
_THESE_STEPS = STEPS_OF_THE_RUN & steps.c.id.in_(bindparam("ids"))
_CLAIM = (
    update(steps)
    .where(_THESE_STEPS, steps.c.status == "queued")
    .where(func.coalesce(steps.c.phase_id, "") == bindparam("phase"))
    .values(status="running", due_at=NOW + bindparam("lease_s"))
    .values(lease_token=bindparam("stem", type_=String) + cast(steps.c.position, String))
    .returning(*steps.c["id", "lease_token", "call", "walk", "needs", "state", "supplied"])
)
_STANDING = select(steps.c.status, steps.c.phase_id).where(THE_STEP)
_NEEDED = select(*SETTLED_STEP_COLUMNS).where(_THESE_STEPS)


@dataclass(frozen=True)
class Settled:
    """The ticket's step needs no more work, as far as the ticket's chord is concerned."""

    status: str
    model: str | None = None


# None means that the step is somebody else's, or not yet anybody's.
Claim = Lease | Settled | None


def claim(change: Change, tickets: Sequence[Ticket], only_for: str | None = None) -> list[Claim]:
    """The tickets are all of one run."""
    this_run = {"run": tickets[0].run_id}
    if len(tickets) > 1:  # or two holders of several steps could each wait for one of the other's
        change.lock_run(tickets[0].run_id)
    if (row := change.sql.execute(_RUN_TO_CLAIM_FROM, this_run).first()) is None:
        return [Settled("pruned")] * len(tickets)
    (input, context, monthly_budget_usd), run = row[:3], Run(*row[3:])
    if only_for not in (None, run.owner):
        return [_why_not_claimed(change, ticket) for ticket in tickets]
    if run.status == "queued" and change.sql.execute(_START_RUN, this_run).rowcount:
        change.announce(run, "run", "running")
    taken, workflow = _take(change, tickets), change.workflows[run.kind]
    wanted = {step.id: [*step.needs, *workflow.watched(step.state)] for step in taken.values()}
    needed = _settled_steps(change, run.id, {id for ids in wanted.values() for id in ids})

    def lease_of(step: AnyRow) -> Lease:
        change.announce(run, "step", "running", step=step.id)
        turn = Turn(
            step_id=step.id,
            input=input,
            context=context,
            call=Call.model_validate(step.call),
            state=step.state,
            supplied=step.supplied or "",
            needed=[needed[id] for id in wanted[step.id]],
            age_s=run.age_s,
        )
        return Lease(
            run_id=run.id,
            step_id=step.id,
            token=step.lease_token,
            kind=run.kind,
            owner=run.owner,
            urgent=run.urgent,
            capped=run.max_cost_usd is not None or monthly_budget_usd is not None,
            turn=turn,
            walk=Walk.model_validate(step.walk),
        )

    # Popped, so that of two tickets for one step only the first gets its lease.
    return [
        lease_of(step) if (step := taken.pop((each.phase_id, each.step_id), None))
        else _why_not_claimed(change, each)
        for each in tickets
    ]  # fmt: skip


def _take(change: Change, tickets: Sequence[Ticket]) -> dict[tuple[str | None, str], AnyRow]:
    """A ticket from before a resume names a phase that its step has left, and takes nothing."""
    terms = {"run": tickets[0].run_id, "lease_s": change.limits.lease_s}
    terms["stem"] = secrets.token_hex(12)
    taken = {}
    for phase_id in {ticket.phase_id for ticket in tickets}:
        ids = [ticket.step_id for ticket in tickets if ticket.phase_id == phase_id]
        for step in change.sql.execute(_CLAIM, terms | {"phase": phase_id or "", "ids": ids}):
            taken[phase_id, step.id] = step
    return taken


def _why_not_claimed(change: Change, ticket: Ticket) -> Settled | None:
    step = change.sql.execute(_STANDING, {"run": ticket.run_id, "step": ticket.step_id}).one()
    if step.phase_id != ticket.phase_id:
        return Settled("resumed")
    return None if step.status in UNSETTLED else Settled(step.status)


def _settled_steps(change: Change, run_id: str, ids: Collection[str]) -> dict[str, SettledStep]:
    rows = change.sql.execute(_NEEDED, {"run": run_id, "ids": list(ids)}) if ids else ()
    return {row.id: settled_step(row) for row in rows}
