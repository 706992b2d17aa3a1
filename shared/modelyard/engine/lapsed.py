"""Steps whose leases have lapsed: find them, and end the lease or say why it is kept."""

import random
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, select

from modelyard.dispatch.base import StepMessage
from modelyard.domain.calls import Call
from modelyard.domain.runs import StepResult
from modelyard.engine.lifecycle import advance_if_idle
from modelyard.engine.lost_calls import book_lost_calls_of
from modelyard.engine.rows import MESSAGE_COLUMNS, UPDATE_STEP, load_work, message_for
from modelyard.engine.scheduling import UNCLAIMED, settle
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import StepOutcome
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import steps

INTERRUPTED_EDIT = (
    "its worker stopped while it was editing the working tree, so it was not run again; "
    "see `git status` for what it left"
)


class LapsedLease(NamedTuple):
    """A lease that was not renewed in time, with its step and the step's progress lines."""

    token: str
    step: StepMessage
    progress: list[str]


def find_lapsed(unit: UnitOfWork, horizon: float) -> list[LapsedLease]:
    columns = select(*MESSAGE_COLUMNS, steps.c.lease_token, steps.c.progress)
    return [
        LapsedLease(step.lease_token, message_for(step), step.progress or [])
        for step in unit.sql.execute(columns.where(_has_lapsed(unit, horizon)))
    ]


def note_wait(unit: UnitOfWork, lease: LapsedLease, line: str) -> None:
    """Add to a step's progress what it is waiting for."""
    step = lease.step
    key = {"run": step.run_id, "step": step.step_id}
    noted = UPDATE_STEP.where(steps.c.lease_token == lease.token)
    run = unit.lock_run(step.run_id)
    if run and unit.sql.execute(noted, key | {"progress": [*lease.progress, line]}).rowcount:
        unit.announce(run, "step", "running", step=step.step_id, progress=line)


def reap(unit: UnitOfWork, run_id: str, tokens: Collection[str], horizon: float) -> None:
    """Requeue a run's steps whose leases have lapsed, or fail those that must not run again."""
    if (run := unit.lock_run(run_id)) is None:
        return
    book_lost_calls_of(unit, run)
    lapsed = unit.sql.execute(
        select(*MESSAGE_COLUMNS, steps.c.lost_leases, steps.c.model, steps.c.lease_token)
        .add_columns(steps.c.work)
        .where(steps.c.run_id == run_id, steps.c.lease_token.in_(tokens))
        .where(_has_lapsed(unit, horizon))
        .with_for_update(skip_locked=True)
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


def _has_lapsed(unit: UnitOfWork, horizon: float) -> ColumnElement[bool]:
    return and_(
        steps.c.due_at < horizon,
        steps.c.due_at < NOW,
        steps.c.status == "running",
        steps.c.executor_id == unit.executor_id,
    )
