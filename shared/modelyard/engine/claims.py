"""Take queued steps under a lease, and gather what their workflow needs to brief them."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import String, bindparam, cast, func, select, update

from modelyard.dispatch.base import StepMessage
from modelyard.domain.calls import Call, ChainCursor
from modelyard.domain.runs import UNSETTLED, SettledStep
from modelyard.engine.leases import Lease
from modelyard.engine.unit_of_work import (
    RUN_COLUMNS,
    SETTLED_STEP_COLUMNS,
    STEPS_OF_THE_RUN,
    THE_RUN,
    THE_STEP,
    RunRow,
    UnitOfWork,
    settled_step,
)
from modelyard.engine.workflow import ClaimedStep
from modelyard.storage.database import AnyRow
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
    .returning(*steps.c["id", "lease_token", "call", "cursor", "needs", "state", "supplied"])
)
_STEP_STATUS = select(steps.c.status, steps.c.phase_id).where(THE_STEP)
_NEEDED = select(*SETTLED_STEP_COLUMNS).where(_THESE_STEPS)


@dataclass(frozen=True)
class Settled:
    """The ticket's step needs no more work, as far as the ticket's chord is concerned."""

    status: str
    model: str | None = None


# None means that the step is somebody else's, or not yet anybody's.
ClaimResult = Lease | Settled | None


def claim(
    unit: UnitOfWork, messages: Sequence[StepMessage], only_for: str | None = None
) -> list[ClaimResult]:
    """The tickets are all of one run."""
    this_run = {"run": messages[0].run_id}
    if len(messages) > 1:  # or two holders of several steps could each wait for one of the other's
        unit.lock_run(messages[0].run_id)
    if (row := unit.sql.execute(_RUN_TO_CLAIM_FROM, this_run).first()) is None:
        return [Settled("pruned")] * len(messages)
    (input, context, monthly_budget_usd), run = row[:3], RunRow(*row[3:])
    if only_for not in (None, run.owner):
        return [_why_not_claimed(unit, message) for message in messages]
    if run.status == "queued" and unit.sql.execute(_START_RUN, this_run).rowcount:
        unit.announce(run, "run", "running")
    taken, workflow = _take(unit, messages), unit.workflows[run.kind]
    wanted = {step.id: [*step.needs, *workflow.extra_inputs(step.state)] for step in taken.values()}
    needed = _settled_steps(unit, run.id, {id for ids in wanted.values() for id in ids})

    def lease_of(step: AnyRow) -> Lease:
        unit.announce(run, "step", "running", step=step.id)
        claimed = ClaimedStep(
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
            interactive=run.interactive,
            capped=run.max_cost_usd is not None or monthly_budget_usd is not None,
            claimed=claimed,
            cursor=ChainCursor.model_validate(step.cursor),
        )

    # Popped, so that of two tickets for one step only the first gets its lease.
    return [
        lease_of(step) if (step := taken.pop((each.phase_id, each.step_id), None))
        else _why_not_claimed(unit, each)
        for each in messages
    ]  # fmt: skip


def _take(
    unit: UnitOfWork, messages: Sequence[StepMessage]
) -> dict[tuple[str | None, str], AnyRow]:
    """A ticket from before a resume names a phase that its step has left, and takes nothing."""
    options = {"run": messages[0].run_id, "lease_s": unit.limits.lease_s}
    options["stem"] = secrets.token_hex(12)
    taken = {}
    for phase_id in {message.phase_id for message in messages}:
        ids = [message.step_id for message in messages if message.phase_id == phase_id]
        for step in unit.sql.execute(_CLAIM, options | {"phase": phase_id or "", "ids": ids}):
            taken[phase_id, step.id] = step
    return taken


def _why_not_claimed(unit: UnitOfWork, message: StepMessage) -> Settled | None:
    step = unit.sql.execute(_STEP_STATUS, {"run": message.run_id, "step": message.step_id}).one()
    if step.phase_id != message.phase_id:
        return Settled("resumed")
    return None if step.status in UNSETTLED else Settled(step.status)


def _settled_steps(unit: UnitOfWork, run_id: str, ids: Collection[str]) -> dict[str, SettledStep]:
    rows = unit.sql.execute(_NEEDED, {"run": run_id, "ids": list(ids)}) if ids else ()
    return {row.id: settled_step(row) for row in rows}
