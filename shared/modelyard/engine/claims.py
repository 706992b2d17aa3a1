"""Claim queued steps under a lease, and gather what their workflow needs to run them."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import String, bindparam, cast, func, select, update

from modelyard.dispatch.base import StepMessage
from modelyard.domain.calls import Call, ChainCursor
from modelyard.domain.repos import GitAction
from modelyard.domain.runs import UNSETTLED, Lease, SettledStep, Work
from modelyard.domain.workers import ProviderProbe
from modelyard.engine.revoking import cancel_as_revoked
from modelyard.engine.rows import (
    RUN_COLUMNS,
    SETTLED_STEP_COLUMNS,
    STEPS_OF_THE_RUN,
    THE_RUN,
    THE_STEP,
    RunRow,
    load_work,
    settled_step,
)
from modelyard.engine.shared_texts import RunTexts
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import AnyWorkflow, ClaimedCall
from modelyard.storage.database import AnyRow
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import run_texts, runs, steps, users

_IS_REVOKED = users.c.name.is_not(None) & users.c.token_hash.is_(None)
_RUN_TO_CLAIM_FROM = (
    select(users.c.monthly_budget_usd, _IS_REVOKED.label("is_revoked"), *RUN_COLUMNS)
    .select_from(runs.outerjoin(users, users.c.name == runs.c.owner))
    .where(THE_RUN)
)
_TEXTS = select(run_texts.c.input, run_texts.c.context).where(
    run_texts.c.run_id == bindparam("run")
)
_START_RUN = update(runs).where(THE_RUN, runs.c.status == "queued").values(status="running")
_THESE_STEPS = STEPS_OF_THE_RUN & steps.c.id.in_(bindparam("ids"))
_CLAIM = (
    update(steps)
    .where(_THESE_STEPS, steps.c.status == "queued")
    .where(func.coalesce(steps.c.phase_id, "") == bindparam("phase"))
    .values(status="running", due_at=NOW + bindparam("lease_s"))
    .values(lease_token=bindparam("token_prefix", type_=String) + cast(steps.c.position, String))
    .returning(
        *steps.c["id", "phase_id", "lease_token", "work", "cursor", "needs", "state", "supplied"]
    )
)
_STEP_STATUS = select(steps.c.status, steps.c.phase_id).where(THE_STEP)
_NEEDED = select(*SETTLED_STEP_COLUMNS).where(_THESE_STEPS)

# By run, for as long as a claim in this process holds them, so that its other claims share them.
_TEXTS_IN_USE: WeakValueDictionary[str, RunTexts] = WeakValueDictionary()


@dataclass(frozen=True)
class Claim:
    """A step that this worker now holds, and the work that it is to do."""

    lease: Lease
    workflow: AnyWorkflow
    texts: RunTexts
    steps_total: int
    work: ClaimedCall[Any, Any] | GitAction | ProviderProbe


@dataclass(frozen=True)
class Settled:
    """A step that needs no more work, as far as its message's chord is concerned."""

    status: str
    model: str | None = None


@dataclass(frozen=True)
class NotClaimable:
    """A step that another worker holds, or that is not yet queued."""


type ClaimResult = Claim | Settled | NotClaimable


def claim(
    unit: UnitOfWork, messages: Sequence[StepMessage], holder: str, only_for: str | None
) -> list[ClaimResult]:
    """Claim the steps that some messages of one run name, and give a result for each message."""
    run_id = messages[0].run_id
    # Without the run's lock, two claims of several steps could deadlock on each other's rows.
    if len(messages) > 1:
        unit.lock_run(run_id)
    if (row := unit.sql.execute(_RUN_TO_CLAIM_FROM, {"run": run_id}).first()) is None:
        return [Settled("pruned")] * len(messages)
    run = RunRow(*row[-len(RUN_COLUMNS) :])
    if row.is_revoked:
        cancel_as_revoked(unit, run_id)
    if row.is_revoked or only_for not in (None, run.owner):
        return [_why_not_claimed(unit, message) for message in messages]
    if run.status == "queued" and unit.sql.execute(_START_RUN, {"run": run_id}).rowcount:
        unit.announce(run, "run", "running")

    taken = _take(unit, messages, holder)
    claims = _build_claims(unit, run, row, taken) if taken else {}
    # Popped, so that of two messages for one step only the first gets its lease.
    results: list[ClaimResult] = []
    for message in messages:
        claimed = claims.pop((message.phase_id, message.step_id), None)
        results.append(claimed or _why_not_claimed(unit, message))
    return results


def holder_of(token: str) -> str:
    """The name of the process that was given a lease's token."""
    return token.rpartition("/")[0]


def _take(unit: UnitOfWork, messages: Sequence[StepMessage], holder: str) -> list[AnyRow]:
    """Put leases on the messages' steps, and return their rows.

    A message from before a resume names a phase that its step has left, and takes nothing.
    """
    options = {
        "run": messages[0].run_id,
        "lease_s": unit.limits.lease_s,
        "token_prefix": f"{holder}/{secrets.token_hex(12)}",
    }
    taken: list[AnyRow] = []
    for phase_id in {message.phase_id for message in messages}:
        ids = [message.step_id for message in messages if message.phase_id == phase_id]
        taken += unit.sql.execute(_CLAIM, options | {"phase": phase_id or "", "ids": ids})
    return taken


def _build_claims(
    unit: UnitOfWork, run: RunRow, run_row: AnyRow, taken: Sequence[AnyRow]
) -> dict[tuple[str | None, str], Claim]:
    """A claim for each taken step, by its phase and id. Stored JSON becomes typed here."""
    workflow = unit.workflows[run.kind]
    texts = _texts_of(unit, run)
    states = {step.id: workflow.state_type.model_validate(step.state) for step in taken}
    wanted = {step.id: [*step.needs, *workflow.extra_inputs(states[step.id])] for step in taken}
    needed = _settled_steps(unit, run.id, texts, {*ids for ids in wanted.values()})

    claims = {}
    for step in taken:
        unit.announce(run, "step", "running", step=step.id)
        lease = Lease(
            run_id=run.id,
            step_id=step.id,
            token=step.lease_token,
            owner=run.owner,
            interactive=run.interactive,
            capped=run.max_cost_usd is not None or run_row.monthly_budget_usd is not None,
            cursor=ChainCursor.model_validate(step.cursor),
        )
        work: Work | ClaimedCall[Any, Any] = load_work(step.work)
        if isinstance(work, Call):
            work = ClaimedCall(
                step_id=step.id,
                input=texts.input,
                context=texts.context,
                call=work,
                state=states[step.id],
                supplied=step.supplied or "",
                needed=[needed[step_id] for step_id in wanted[step.id]],
                age_s=run.age_s,
            )
        claims[step.phase_id, step.id] = Claim(lease, workflow, texts, run.steps_total, work)
    return claims


def _why_not_claimed(unit: UnitOfWork, message: StepMessage) -> Settled | NotClaimable:
    step = unit.sql.execute(_STEP_STATUS, {"run": message.run_id, "step": message.step_id}).one()
    if step.phase_id != message.phase_id:
        return Settled("resumed")
    return NotClaimable() if step.status in UNSETTLED else Settled(step.status)


def _texts_of(unit: UnitOfWork, run: RunRow) -> RunTexts:
    if (texts := _TEXTS_IN_USE.get(run.id)) is None:
        stored = unit.sql.execute(_TEXTS, {"run": run.id}).one()
        run_input = unit.workflows[run.kind].input_type.model_validate(stored.input)
        texts = _TEXTS_IN_USE[run.id] = RunTexts(run_input, stored.context)
    return texts


def _settled_steps(
    unit: UnitOfWork, run_id: str, texts: RunTexts, ids: Collection[str]
) -> dict[str, SettledStep]:
    found = {step_id: step for step_id in ids if (step := texts.outputs.get(step_id))}
    if unread := [step_id for step_id in ids if step_id not in found]:
        for row in unit.sql.execute(_NEEDED, {"run": run_id, "ids": unread}):
            found[row.id] = settled_step(row)
            if row.status == "succeeded":
                texts.outputs[row.id] = found[row.id]
    return found
