"""Set a run moving again: take what the caller gives, and reopen every step that has no answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import select

from modelyard.errors import Conflict, InvalidRequest, NotFound
from modelyard.runs.change import UPDATE_STEP, AnyRow, Change, Run
from modelyard.runs.lifecycle import STORE_RESULT, advance_if_idle
from modelyard.runs.model import MOVING, UNSETTLED, Given, Json, StepResult
from modelyard.runs.scheduling import open_phases, release
from modelyard.storage.tables import steps
from modelyard.validation import brief, suggest

SUPPLIED_BY = "caller"


def resume(change: Change, run_id: str, given: Given) -> None:
    if (run := change.lock_run(run_id)) is None:
        raise NotFound(f"there is no run {run_id}")
    if run.status == "succeeded":
        raise Conflict(f"run {run_id} has succeeded, so there is nothing to resume")
    rows = change.sql.execute(
        select(
            *(steps.c.id, steps.c.status, steps.c.depth, steps.c.needs, steps.c.after_any),
            steps.c.supplied,
        ).where(steps.c.run_id == run_id)
    ).all()
    unanswered = {row.id: row for row in rows if row.status not in (*UNSETTLED, "succeeded")}
    outputs = given.outputs
    _check_ids([*outputs, *given.context], rows, unanswered)
    if not unanswered and run.status not in MOVING:
        raise Conflict(f"run {run_id} has no step to retry; start a new run")
    for step_id, output in outputs.items():
        result = StepResult(model=SUPPLIED_BY, output=output).model_dump(exclude_defaults=True)
        supplied = {"run": run_id, "step": step_id, "status": "succeeded", "result": result}
        change.sql.execute(UPDATE_STEP, supplied)
    for step_id, context in given.context.items():
        added = "\n\n".join(filter(None, [unanswered[step_id].supplied, context]))
        change.sql.execute(UPDATE_STEP, {"run": run_id, "step": step_id, "supplied": added})
    reopened = [row for row in unanswered.values() if row.id not in outputs]
    run.steps_settled -= len(reopened)
    _restart(change, run, given.max_cost_usd)
    for step_id in outputs:
        change.announce(run, "step", "succeeded", step=step_id, model=SUPPLIED_BY)
    if reopened:
        _reopen(change, run, reopened, [row for row in rows if row.status in UNSETTLED])
    release(change, run.owner, run.urgent)
    advance_if_idle(change, run)


def _check_ids(
    ids: Iterable[str], rows: Sequence[AnyRow], unanswered: Mapping[str, AnyRow]
) -> None:
    statuses = {row.id: row.status for row in rows}
    for step_id in ids:
        if step_id not in statuses:
            raise InvalidRequest(
                f"there is no step {brief(step_id)}; {suggest(step_id, unanswered)}"
            )
        if step_id not in unanswered:
            raise Conflict(f"step {step_id!r} is {statuses[step_id]}, so it takes no more")


def _restart(change: Change, run: Run, max_cost_usd: float | None) -> None:
    if run.status not in MOVING:
        run.status, run.host, run.error, run.finished_at = "running", change.host, None, None
        change.sql.execute(STORE_RESULT, {"run": run.id, "result": None})
    run.deadline_at = run.now + run.deadline_s
    if max_cost_usd is not None:
        run.max_cost_usd = max_cost_usd
    change.announce(run, "run", run.status)


def _fresh_walks(change: Change, run: Run) -> dict[str, Json]:
    """Each call is read whole: PostgreSQL picks no field out of JSON that has a NUL in it."""
    calls = select(steps.c.id, steps.c.call).where(
        steps.c.run_id == run.id, steps.c.status.not_in((*UNSETTLED, "succeeded"))
    )
    return {
        id: {"rungs": call["chain"], "place": call.get("place")}
        for id, call in change.sql.execute(calls)
    }


def _reopen(
    change: Change, run: Run, reopened: Sequence[AnyRow], unsettled: Sequence[AnyRow]
) -> None:
    # A chord that has fired cannot fire again, so reopened steps get new ones.
    phase_ids = open_phases(change, run, {row.id: row.depth for row in reopened})
    outstanding = {row.id for row in (*reopened, *unsettled)}
    unmet = {row.id: len(outstanding.intersection(row.needs)) for row in (*reopened, *unsettled)}
    # A step that a workflow added later is not yet among the dependents of those that it needs.
    dependents = defaultdict(list)
    for row in (*reopened, *unsettled):
        for needed in row.needs:
            dependents[needed].append(row.id)
    walks = _fresh_walks(change, run)
    change.sql.execute(
        UPDATE_STEP.values(host=run.host, result=None, lost_leases=0, times_sent=1),
        [
            {
                "run": run.id,
                "step": row.id,
                "status": "pending" if unmet[row.id] else "ready",
                "unmet": unmet[row.id],
                "dependents": dependents[row.id],
                "phase_id": phase_ids.get(row.depth),
                "walk": walks[row.id],
            }
            for row in reopened
        ],
    )
    # A step that takes any outcome has counted the old one, and must now wait for the new.
    for row in unsettled:
        if row.after_any and row.status == "pending":
            change.sql.execute(UPDATE_STEP, {"run": run.id, "step": row.id, "unmet": unmet[row.id]})
