"""A run's life: it is submitted, its phases close, and its workflow ends it or it is stopped."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, Literal

import structlog
from pydantic import ValidationError
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from modelyard.base.errors import Conflict
from modelyard.base.validation import Json, to_stored
from modelyard.domain.runs import (
    ACTIVE,
    UNSETTLED,
    RunError,
    RunSpec,
    RunStatus,
    StepSpec,
    SubmitOptions,
)
from modelyard.engine.graph import layers
from modelyard.engine.lost_calls import await_costs_of
from modelyard.engine.queries import attempts_by_step
from modelyard.engine.rows import (
    RUN_COLUMNS,
    SETTLED_STEP_COLUMNS,
    STEPS_OF_THE_RUN,
    RunRow,
    settled_step,
    work_columns,
)
from modelyard.engine.scheduling import UNCLAIMED, enqueue_ready, open_phases
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import AddSteps, RunHistory, RunOutcome
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import attempts, cleanups, phases, run_texts, runs, steps

# For the idempotency key of a run that identical requests share. No caller's key contains "\t".
_DUPLICATE_KEY_PREFIX = "twin\t"
# A big plan's rows are not all held in memory together.
_ROWS_AT_ONCE = 250

_INSERT_RUN = upsert(
    runs,
    lambda new: (
        new.values(status="queued", steps_settled=0, cost_usd=0.0, unpriced_attempts=0)
        .values(created_at=NOW, deadline_at=NOW + bindparam("allowed_s"))
        .on_conflict_do_nothing(index_elements=["owner", "idempotency_key"])
        .returning(*RUN_COLUMNS)
    ),
)
_INSERT_CLEANUP = upsert(cleanups, lambda new: new.on_conflict_do_nothing())
_INSERT_TEXTS = insert(run_texts)
_INSERT_STEPS = insert(steps)
_TEXTS_OF_THE_RUN = run_texts.c.run_id == bindparam("run")
_INPUT = select(run_texts.c.input).where(_TEXTS_OF_THE_RUN)
STORE_RESULT = update(run_texts).where(_TEXTS_OF_THE_RUN)
_SETTLED_STEPS = select(*SETTLED_STEP_COLUMNS).where(STEPS_OF_THE_RUN).order_by(steps.c.position)
_DEPTH = select(func.coalesce(func.max(steps.c.depth), 0)).where(STEPS_OF_THE_RUN)

_IS_OPEN = phases.c.closed_by.is_(None)
_AN_OPEN_PHASE = select(phases.c.id).where(phases.c.run_id == bindparam("run"), _IS_OPEN).limit(1)
_MEMBERS = steps.c.phase_id == bindparam("phase")
# A subquery for each step, because a join lets the planner scan the whole run for each phase.
_STEP_COST = select(func.sum(attempts.c.cost_usd)).where(
    attempts.c.run_id == steps.c.run_id, attempts.c.step_id == steps.c.id
)
_CLOSE_PHASE = (
    update(phases)
    .where(phases.c.id == bindparam("phase"), phases.c.unsettled == 0, _IS_OPEN)
    .values(
        due_at=None,
        succeeded=select(func.count())
        .where(_MEMBERS, steps.c.status == "succeeded")
        .scalar_subquery(),
        cost_usd=select(func.coalesce(func.sum(_STEP_COST.scalar_subquery()), 0.0))
        .select_from(steps)
        .where(_MEMBERS)
        .scalar_subquery(),
    )
    .returning(phases.c.number)
)

log = structlog.get_logger()


def submit(unit: UnitOfWork, spec: RunSpec, options: SubmitOptions) -> str:
    """Store a run and queue its first steps, unless its key has already started one."""
    deadline_s = options.deadline_s or unit.limits.deadline_s
    if options.deduplicate and options.idempotency_key is None:
        options = replace(options, idempotency_key=f"{_DUPLICATE_KEY_PREFIX}{options.request_hash}")
    row = unit.sql.execute(
        _INSERT_RUN[unit.sql.dialect.name],
        {
            "id": spec.id,
            "kind": spec.kind,
            "title": spec.title,
            "owner": options.owner,
            "executor_id": unit.executor_id,
            "interactive": spec.interactive,
            "steps_total": len(spec.steps),
            "max_cost_usd": options.max_cost_usd,
            "idempotency_key": options.idempotency_key,
            "request_hash": options.request_hash,
            "deadline_s": deadline_s,
            "allowed_s": deadline_s,
        },
    ).first()
    if row is None:
        # An identical run that has just ended has given up its key.
        return earlier_submission(unit.sql, options) or submit(unit, spec, options)

    run = RunRow(*row)
    texts = {"run_id": run.id, "context": spec.context, "input": spec.input.model_dump(mode="json")}
    unit.sql.execute(_INSERT_TEXTS, texts)
    if spec.steps:
        _add_steps(unit, run, spec.steps, first_position=0, first_depth=1)
    elif locked := unit.lock_run(run.id):
        advance_if_idle(unit, locked)
    return run.id


def earlier_submission(sql: Connection, options: SubmitOptions) -> str | None:
    """The run that this idempotency key has already started, if any."""
    earlier = sql.execute(
        select(runs.c.id, runs.c.request_hash).where(
            runs.c.owner == options.owner, runs.c.idempotency_key == options.idempotency_key
        )
    ).first()
    if earlier and earlier.request_hash != options.request_hash:
        raise Conflict(
            f"this idempotency key started run {earlier.id} with another request; use a new key"
        )
    return earlier.id if earlier else None


def close_phase(
    unit: UnitOfWork, run_id: str, phase_id: str, by: Literal["callback", "sweep"]
) -> bool:
    """Close a phase whose steps have all settled, and the run if nothing is left."""
    if (run := unit.lock_run(run_id)) is None:
        return False
    number = unit.sql.scalar(_CLOSE_PHASE, {"phase": phase_id, "closed_by": by})
    if number is None:
        return False
    unit.announce(run, "phase", "closed", phase=number)
    advance_if_idle(unit, run)
    return True


def advance_if_idle(unit: UnitOfWork, run: RunRow) -> None:
    """Once every step has settled and every phase is closed, ask the workflow what follows."""
    if run.status not in ACTIVE or run.steps_settled < run.steps_total:
        return
    this_run = {"run": run.id}
    if run.steps_total > 1 and unit.sql.scalar(_AN_OPEN_PHASE, this_run):
        return

    match _ask_workflow(unit, run):
        case AddSteps(more):
            position = run.steps_total
            run.steps_total += len(more)
            next_depth = 1 + unit.sql.execute(_DEPTH, this_run).scalar_one()
            _add_steps(unit, run, more, first_position=position, first_depth=next_depth)
        case RunOutcome(status, result, error):
            unit.sql.execute(STORE_RESULT, this_run | {"result": result})
            _end(unit, run, status, error)


def cancel(unit: UnitOfWork, run_id: str) -> None:
    """Cancel a run. One that has ended is left alone, so a retried cancel is harmless."""
    run = unit.lock_run(run_id)
    if run and run.status in (*ACTIVE, "waiting"):
        stop(unit, run, "cancelled", None)


def discard(unit: UnitOfWork, run_id: str) -> None:
    """Cancel a run, which makes room for its owner's others, and delete it."""
    cancel(unit, run_id)
    unit.sql.execute(delete(runs).where(runs.c.id == run_id))


def stop(unit: UnitOfWork, run: RunRow, status: RunStatus, error: RunError | None) -> None:
    """End a locked run now. Workers abort their calls when they find their leases gone."""
    await_costs_of(unit, run)
    unit.sql.execute(
        update(steps)
        .where(steps.c.run_id == run.id, steps.c.status.in_(UNSETTLED))
        .values(status="cancelled", **UNCLAIMED)
    )
    unit.sql.execute(
        update(phases)
        .where(phases.c.run_id == run.id, _IS_OPEN)
        .values(closed_by="stop", unsettled=0, due_at=None)
    )

    if (result := _partial_result(unit, run, error)) is not None:
        unit.sql.execute(STORE_RESULT, {"run": run.id, "result": result})
    _end(unit, run, status, error)
    enqueue_ready(unit, run.owner, interactive=run.interactive)


def queue_cleanup(unit: UnitOfWork, run: RunRow) -> None:
    """Ask a repository's host to remove what an unfinished run has left there, if anything."""
    workflow = unit.workflows[run.kind]
    stored = unit.sql.execute(_INPUT, {"run": run.id}).scalar_one()
    try:
        if not workflow.needs_cleanup(workflow.input_type.model_validate(stored)):
            return
        action = workflow.cleanup(load_history(unit, run))
    except ValidationError:
        log.exception("workflow_crashed", run=run.id, kind=run.kind)  # it must end all the same
        return
    row = {"run_id": run.id, "owner": run.owner, "host": action.location.host}
    unit.sql.execute(_INSERT_CLEANUP[unit.sql.dialect.name], row | {"action": to_stored(action)})


def _partial_result(unit: UnitOfWork, run: RunRow, error: RunError | None) -> Json | None:
    workflow = unit.workflows[run.kind]
    if not workflow.has_partial_results:
        return None
    history = load_history(unit, run)
    try:
        result = workflow.partial_result(history, error)
        return result and workflow.dump_result(result)
    except Exception:
        log.exception("workflow_crashed", run=run.id, kind=run.kind)  # it must stop all the same
        return None


def load_history(unit: UnitOfWork, run: RunRow) -> RunHistory[Any]:
    workflow = unit.workflows[run.kind]
    settled = list(map(settled_step, unit.sql.execute(_SETTLED_STEPS, {"run": run.id})))
    if workflow.reads_attempts:
        by_step = attempts_by_step(unit.sql, run.id)
        settled = [replace(step, attempts=by_step[step.id]) for step in settled]
    stored = unit.sql.execute(_INPUT, {"run": run.id}).scalar_one()
    return RunHistory(workflow.input_type.model_validate(stored), settled, run.age_s, stored)


def _ask_workflow(unit: UnitOfWork, run: RunRow) -> AddSteps | RunOutcome[Json]:
    """What the workflow says follows, with any result in its stored form."""
    workflow = unit.workflows[run.kind]
    history = load_history(unit, run)
    try:
        decision = workflow.advance(history)
        del history  # a big plan's steps need not be in memory beside two forms of its result
        if isinstance(decision, RunOutcome) and decision.result is not None:
            return replace(decision, result=workflow.dump_result(decision.result))
        return decision
    except Exception:
        # Raising would roll back the paid result that brought us here, and do so again and again.
        log.exception("workflow_crashed", run=run.id, kind=run.kind)
        message = "Modelyard failed while concluding this run; the server's log has the details"
        return RunOutcome("failed", None, RunError(code="internal_error", message=message))


def _end(unit: UnitOfWork, run: RunRow, status: RunStatus, error: RunError | None) -> None:
    run.status = status
    run.error = error.model_dump() if error else None
    run.steps_settled = run.steps_total
    run.finished_at = None if status == "waiting" else run.now
    if (run.idempotency_key or "").startswith(_DUPLICATE_KEY_PREFIX):
        run.idempotency_key = None
    if status in ("failed", "cancelled"):
        queue_cleanup(unit, run)
    unit.announce(run, "run", status)


def _add_steps(
    unit: UnitOfWork, run: RunRow, specs: Sequence[StepSpec], first_position: int, first_depth: int
) -> None:
    """Add steps whose other dependencies, if they have any, have already settled."""
    by_depth = enumerate(layers({spec.id: spec.needs for spec in specs}), first_depth)
    depths = {step_id: depth for depth, layer in by_depth for step_id in layer}
    phase_ids = open_phases(unit, run, depths)
    dependents = defaultdict(list)
    for spec in specs:
        for needed in spec.needs:
            dependents[needed].append(spec.id)

    def row_of(position: int, spec: StepSpec) -> Json:
        unmet = sum(needed in depths for needed in spec.needs)
        return {
            "run_id": run.id,
            "id": spec.id,
            "position": position,
            "status": "pending" if unmet else "ready",
            "executor_id": run.executor_id,
            "owner": run.owner,
            "interactive": run.interactive,
            "model": spec.work.model,
            "depth": depths[spec.id],
            "phase_id": phase_ids.get(depths[spec.id]),
            "unmet": unmet,
            "after_any": spec.after_any,
            "times_sent": 1,
            "lost_leases": 0,
            "title": spec.title,
            "needs": list(spec.needs),
            "dependents": dependents[spec.id],
            **work_columns(spec.work, spec.state),
        }

    for batch in batched(enumerate(specs, first_position), _ROWS_AT_ONCE, strict=False):
        unit.sql.execute(_INSERT_STEPS, [row_of(position, spec) for position, spec in batch])
    enqueue_ready(unit, run.owner, interactive=run.interactive)
