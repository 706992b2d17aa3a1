"""Resume a run: take what the caller gives, and reopen every step that has no answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import delete, select

from modelyard.base.errors import Conflict, InvalidRequest, NotFound
from modelyard.base.text import dollars, paragraphs
from modelyard.base.validation import Json, short_repr, suggest
from modelyard.domain.runs import ACTIVE, UNSETTLED, ResumeInput, StepResult
from modelyard.engine.executors import adopt
from modelyard.engine.lifecycle import STORE_RESULT, advance_if_idle
from modelyard.engine.rows import UPDATE_STEP, RunRow, first_cursor
from modelyard.engine.scheduling import enqueue_ready, open_phases
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import AnyWorkflow
from modelyard.storage.database import AnyRow
from modelyard.storage.tables import cleanups, steps

SUPPLIED_BY = "caller"


def resume(unit: UnitOfWork, run_id: str, given: ResumeInput) -> None:
    if (run := unit.lock_run(run_id)) is None:
        raise NotFound(f"there is no run {run_id}")
    if run.status == "succeeded":
        raise Conflict(f"run {run_id} has succeeded, so there is nothing to resume")

    columns = steps.c["id", "status", "depth", "needs", "after_any", "supplied"]
    rows = unit.sql.execute(select(*columns).where(steps.c.run_id == run_id)).all()
    unanswered = {row.id: row for row in rows if row.status not in (*UNSETTLED, "succeeded")}
    outputs = given.outputs
    _check_ids([*outputs, *given.context], rows, unanswered)
    _check_is_usable(given, run, unit.workflows[run.kind])
    if not unanswered and run.status not in ACTIVE:
        raise Conflict(f"run {run_id} has no step to retry; start a new run")

    for step_id, output in outputs.items():
        result = StepResult(model=SUPPLIED_BY, output=output).model_dump(exclude_defaults=True)
        supplied = {"run": run_id, "step": step_id, "status": "succeeded", "result": result}
        unit.sql.execute(UPDATE_STEP, supplied)
    for step_id, context in given.context.items():
        added = paragraphs(unanswered[step_id].supplied, context)
        unit.sql.execute(UPDATE_STEP, {"run": run_id, "step": step_id, "supplied": added})

    reopened = [row for row in unanswered.values() if row.id not in outputs]
    run.steps_settled -= len(reopened)
    adopt(unit, run_id)
    _restart(unit, run, given.max_cost_usd)
    for step_id in outputs:
        unit.announce(run, "step", "succeeded", step=step_id, model=SUPPLIED_BY)
    if reopened:
        _reopen(unit, run, reopened, [row for row in rows if row.status in UNSETTLED])
    enqueue_ready(unit, run.owner, interactive=run.interactive)
    advance_if_idle(unit, run)


def _check_ids(
    ids: Iterable[str], rows: Sequence[AnyRow], unanswered: Mapping[str, AnyRow]
) -> None:
    statuses = {row.id: row.status for row in rows}
    for step_id in ids:
        if step_id not in statuses:
            raise InvalidRequest(
                f"there is no step {short_repr(step_id)}; {suggest(step_id, unanswered)}"
            )
        if step_id not in unanswered:
            raise Conflict(f"step {step_id!r} is {statuses[step_id]}, so it takes no more")


def _check_is_usable(given: ResumeInput, run: RunRow, workflow: AnyWorkflow) -> None:
    """Refuse whatever the resumed run would ignore."""
    for step_id in (*given.outputs, *given.context):
        if not workflow.takes_texts(step_id):
            raise InvalidRequest(
                f"step {step_id!r} of this {run.kind} run cannot use an output or context; "
                "resume without them to try it again, or start a new run"
            )
        if step_id in given.outputs and step_id in given.context:
            raise InvalidRequest(
                f"step {step_id!r} is given both an output and context, but with an output no "
                "model is asked, so nothing would read the context; give one of them"
            )
    if given.max_cost_usd is not None and given.max_cost_usd < run.cost_usd:
        raise InvalidRequest(
            f"a cap of {dollars(given.max_cost_usd)} is below the {dollars(run.cost_usd)} that "
            "this run has spent; the cap is the run's new total, so give a higher one"
        )


def _restart(unit: UnitOfWork, run: RunRow, max_cost_usd: float | None) -> None:
    if run.status not in ACTIVE:
        run.status = "running"
        run.executor_id = unit.executor_id
        run.error = run.finished_at = None
        unit.sql.execute(STORE_RESULT, {"run": run.id, "result": None})
        unit.sql.execute(delete(cleanups).where(cleanups.c.run_id == run.id))
    run.deadline_at = run.now + run.deadline_s
    if max_cost_usd is not None:
        run.max_cost_usd = max_cost_usd
    unit.announce(run, "run", run.status)


def _fresh_cursors(unit: UnitOfWork, run: RunRow) -> dict[str, Json]:
    """A cursor at the top of its chain for each step that has no answer."""
    # The work is read whole: PostgreSQL picks no field out of JSON that has a NUL in it.
    unanswered = select(steps.c.id, steps.c.work).where(
        steps.c.run_id == run.id, steps.c.status.not_in((*UNSETTLED, "succeeded"))
    )
    return {step_id: first_cursor(work) for step_id, work in unit.sql.execute(unanswered)}


def _reopen(
    unit: UnitOfWork, run: RunRow, reopened: Sequence[AnyRow], unsettled: Sequence[AnyRow]
) -> None:
    # A chord that has fired cannot fire again, so reopened steps get new ones.
    phase_ids = open_phases(unit, run, {row.id: row.depth for row in reopened})
    outstanding = [*reopened, *unsettled]
    outstanding_ids = {row.id for row in outstanding}
    unmet = {row.id: len(outstanding_ids.intersection(row.needs)) for row in outstanding}
    # A step that a workflow added later is not yet among the dependents of those that it needs.
    dependents = defaultdict(list)
    for row in outstanding:
        for needed in row.needs:
            dependents[needed].append(row.id)

    cursors = _fresh_cursors(unit, run)
    unit.sql.execute(
        UPDATE_STEP.values(executor_id=run.executor_id, result=None, lost_leases=0, times_sent=1),
        [
            {
                "run": run.id,
                "step": row.id,
                "status": "pending" if unmet[row.id] else "ready",
                "unmet": unmet[row.id],
                "dependents": dependents[row.id],
                "phase_id": phase_ids.get(row.depth),
                "cursor": cursors[row.id],
            }
            for row in reopened
        ],
    )

    # A step that takes any outcome has counted the old one, and must now wait for the new.
    for row in unsettled:
        if row.after_any and row.status == "pending":
            unit.sql.execute(UPDATE_STEP, {"run": run.id, "step": row.id, "unmet": unmet[row.id]})
