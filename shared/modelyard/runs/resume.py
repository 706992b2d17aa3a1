"""Set a run moving again: take the caller's outputs, and reopen every step that has no answer."""

from collections.abc import Mapping, Sequence

from sqlalchemy import bindparam, select, update

from modelyard.errors import Conflict, InvalidRequest, NotFound
from modelyard.runs.change import AnyRow, Change, is_step
from modelyard.runs.lifecycle import advance_if_idle
from modelyard.runs.model import MOVING, UNSETTLED, StepResult
from modelyard.runs.scheduling import open_phases, release
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import run_texts, runs, steps
from modelyard.validation import brief, suggest

SUPPLIED_BY = "caller"


def resume(
    change: Change, run_id: str, outputs: Mapping[str, str], max_cost_usd: float | None
) -> None:
    if (run := change.lock_run(run_id)) is None:
        raise NotFound(f"there is no run {run_id}")
    if run.status == "succeeded":
        raise Conflict(f"run {run_id} has succeeded, so there is nothing to resume")
    rows = change.sql.execute(
        select(
            *(steps.c.id, steps.c.status, steps.c.depth, steps.c.needs, steps.c.after_any),
            steps.c.call["chain"].label("chain"),
        ).where(steps.c.run_id == run_id)
    ).all()
    unanswered = {row.id: row for row in rows if row.status not in (*UNSETTLED, "succeeded")}
    _check_outputs(outputs, rows, unanswered)
    if not unanswered and run.status not in MOVING:
        raise Conflict(f"run {run_id} has no step to retry; start a new run")
    for step_id, output in outputs.items():
        result = StepResult(model=SUPPLIED_BY, output=output).model_dump(exclude_defaults=True)
        supplied = update(steps).where(is_step(run_id, step_id))
        change.sql.execute(supplied.values(status="succeeded", result=result))
    reopened = [row for row in unanswered.values() if row.id not in outputs]
    run = _restart(change, run, len(reopened), max_cost_usd)
    for step_id in outputs:
        change.announce(run, "step", "succeeded", step=step_id, model=SUPPLIED_BY)
    if reopened:
        _reopen(change, run, reopened, [row for row in rows if row.status in UNSETTLED])
    release(change, run.owner, run.urgent)
    advance_if_idle(change, run)


def _check_outputs(
    outputs: Mapping[str, str], rows: Sequence[AnyRow], unanswered: Mapping[str, AnyRow]
) -> None:
    statuses = {row.id: row.status for row in rows}
    for step_id in outputs:
        if step_id not in statuses:
            raise InvalidRequest(
                f"there is no step {brief(step_id)}; {suggest(step_id, unanswered)}"
            )
        if step_id not in unanswered:
            raise Conflict(f"step {step_id!r} is {statuses[step_id]}, so it takes no output")


def _restart(change: Change, run: AnyRow, reopened: int, max_cost_usd: float | None) -> AnyRow:
    moving = run.status in MOVING
    change.sql.execute(update(run_texts).where(run_texts.c.run_id == run.id).values(result=None))
    run = change.sql.execute(
        update(runs)
        .where(runs.c.id == run.id)
        .values(
            status=run.status if moving else "running",
            host=run.host if moving else change.host,
            error=None,
            finished_at=None,
            deadline_at=NOW + run.deadline_s,
            steps_settled=run.steps_settled - reopened,
            max_cost_usd=run.max_cost_usd if max_cost_usd is None else max_cost_usd,
        )
        .returning(runs)
    ).one()
    change.announce(run, "run", run.status)
    return run


def _reopen(
    change: Change, run: AnyRow, reopened: Sequence[AnyRow], unsettled: Sequence[AnyRow]
) -> None:
    # A chord that has fired cannot fire again, so reopened steps get new ones.
    phase_ids = open_phases(change, run.id, {row.id: row.depth for row in reopened})
    outstanding = {row.id for row in (*reopened, *unsettled)}
    unmet = {row.id: len(outstanding.intersection(row.needs)) for row in (*reopened, *unsettled)}
    by_id = update(steps).where(steps.c.run_id == run.id, steps.c.id == bindparam("step_id"))
    change.sql.execute(
        by_id.values(host=run.host, result=None, lost_leases=0),
        [
            {
                "step_id": row.id,
                "status": "pending" if unmet[row.id] else "ready",
                "unmet": unmet[row.id],
                "phase_id": phase_ids.get(row.depth),
                "walk": {"rungs": row.chain},
            }
            for row in reopened
        ],
    )
    # A step that takes any outcome has counted the old one, and must now wait for the new.
    for row in unsettled:
        if row.after_any and row.status == "pending":
            change.sql.execute(by_id, {"step_id": row.id, "unmet": unmet[row.id]})
