"""Move steps through the DAG. The work for one step is in proportion to its own edges."""

import secrets
from collections import Counter, deque
from collections.abc import Mapping, Sequence

from sqlalchemy import Integer, bindparam, case, func, insert, select, update

from modelyard.dispatch.base import PhaseRef
from modelyard.domain.runs import AWAITING_CALLER
from modelyard.engine.rows import (
    MESSAGE_COLUMNS,
    STEPS_OF_THE_RUN,
    UPDATE_STEP,
    RunRow,
    message_for,
    work_columns,
)
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import StepOutcome
from modelyard.storage.database import AnyRow
from modelyard.storage.dialects import NOW, greatest
from modelyard.storage.tables import phases, steps

REPUBLISH_AFTER_S = 3.0
CALLBACK_GRACE_S = 5.0

UNCLAIMED = frozendict(lease_token=None, due_at=None)
HAS_LEASE = steps.c.lease_token == bindparam("token")

_IN_WINDOW = (
    (steps.c.executor_id == bindparam("executor_id"))
    & (steps.c.owner == bindparam("owner"))
    & (steps.c.interactive == bindparam("interactive"))
)
# Two counts, because PostgreSQL answers one with an OR by reading all of the owner's old steps.
_QUEUED, _RUNNING = (
    select(func.count())
    .where(_IN_WINDOW, steps.c.status == status)
    .correlate(None)
    .scalar_subquery()
    for status in ("queued", "running")
)
_ROOM = greatest(bindparam("window", type_=Integer) - _QUEUED - _RUNNING, 0)
_NEXT_READY = (
    select(*MESSAGE_COLUMNS)
    .where(_IN_WINDOW, steps.c.status == "ready")
    .order_by(steps.c.position)
    .limit(_ROOM)
    .with_for_update(skip_locked=True)
)
_QUEUE = UPDATE_STEP.values(status="queued", queued_at=NOW, due_at=NOW + REPUBLISH_AFTER_S)

_SETTLED_COLUMNS = (*MESSAGE_COLUMNS, steps.c.status, steps.c.dependents)
_SETTLE = UPDATE_STEP.where(HAS_LEASE).returning(*_SETTLED_COLUMNS)
_WAITING_DEPENDENTS = update(steps).where(
    STEPS_OF_THE_RUN, steps.c.id.in_(bindparam("ids")), steps.c.status == "pending"
)
_BLOCK = _WAITING_DEPENDENTS.where(~steps.c.after_any).returning(*_SETTLED_COLUMNS)
_MEET_ONE_NEED = _WAITING_DEPENDENTS.values(
    unmet=steps.c.unmet - 1, status=case((steps.c.unmet == 1, "ready"), else_="pending")
)
_COUNT_IN_PHASE = (
    update(phases)
    .where(phases.c.id == bindparam("phase"))
    .values(
        unsettled=phases.c.unsettled - bindparam("count"),
        due_at=case((phases.c.unsettled == bindparam("count"), NOW + CALLBACK_GRACE_S)),
    )
    .returning(phases.c.size, phases.c.unsettled)
)


def open_phases(unit: UnitOfWork, run: RunRow, depths: Mapping[str, int]) -> dict[int, str]:
    """Open a chord for each depth, and return their ids. A lone step needs none."""
    if len(depths) < 2:
        return {}
    sizes = Counter(depths.values())
    ids = {depth: f"{run.id}-{depth}-{secrets.token_hex(4)}" for depth in sorted(sizes)}
    unit.sql.execute(
        insert(phases).values(run_id=run.id, opened_at=run.now),
        [
            {"id": phase_id, "number": depth, "size": sizes[depth], "unsettled": sizes[depth]}
            for depth, phase_id in ids.items()
        ],
    )
    unit.outbox.opened += [
        PhaseRef(run.id, phase_id, sizes[depth]) for depth, phase_id in ids.items()
    ]
    return ids


def enqueue_ready(unit: UnitOfWork, owner: str, *, interactive: bool) -> None:
    """Publish as many of an owner's ready steps as their window has room for.

    Consults and plans have a window each. Early positions go first, so that a short plan is not
    stuck behind its owner's long one.
    """
    window = {"owner": owner, "interactive": interactive, "window": unit.limits.steps_per_user}
    if ready := unit.sql.execute(_NEXT_READY, window | {"executor_id": unit.executor_id}).all():
        unit.sql.execute(_QUEUE, [{"run": step.run_id, "step": step.id} for step in ready])
        unit.outbox.to_run += map(message_for, ready)


def settle(
    unit: UnitOfWork, run: RunRow, ends: Sequence[tuple[str, str, StepOutcome]]
) -> list[bool]:
    """Store each step's end and free or block its dependents, if its token still holds."""
    settled = [_settle(unit, run, *end) for end in ends]
    _count_in_phases(unit, run, [*rows for rows in settled])
    return list(map(bool, settled))


def _settle(
    unit: UnitOfWork, run: RunRow, step_id: str, token: str, outcome: StepOutcome
) -> list[AnyRow]:
    """Settle one step, and return its row with those that it blocks; none if its lease is lost."""
    status, result = outcome.status, outcome.result
    end = {"status": status, "result": result.model_dump(exclude_defaults=True), **UNCLAIMED}
    if outcome.resume_at:
        end |= work_columns(outcome.resume_at.call, outcome.resume_at.state)
    key = {"run": run.id, "step": step_id, "token": token}
    if (step := unit.sql.execute(_SETTLE, key | end).first()) is None:
        return []

    blocked = _update_dependents(unit, step)
    unit.outbox.to_report += [message_for(row) for row in blocked if row.phase_id]
    run.steps_settled += 1 + len(blocked)
    unit.announce(run, "step", status, step=step_id, model=result.model)
    for row in blocked:
        unit.announce(run, "step", row.status, step=row.id)
    return [step, *blocked]


def _update_dependents(unit: UnitOfWork, first: AnyRow) -> list[AnyRow]:
    """Tell dependents that `first` has settled; return those that can now never run."""
    blocked: list[AnyRow] = []
    queue = deque([first])
    while queue:
        step = queue.popleft()
        if not step.dependents:
            continue
        dependents = {"run": step.run_id, "ids": step.dependents}
        if step.status != "succeeded":
            fate = "held" if step.status in AWAITING_CALLER else "skipped"
            newly_blocked = unit.sql.execute(_BLOCK, dependents | {"status": fate}).all()
            blocked += newly_blocked
            queue += newly_blocked
        unit.sql.execute(_MEET_ONE_NEED, dependents)
    return blocked


def _count_in_phases(unit: UnitOfWork, run: RunRow, settled: Sequence[AnyRow]) -> None:
    for phase_id, count in Counter(step.phase_id for step in settled if step.phase_id).items():
        phase = unit.sql.execute(_COUNT_IN_PHASE, {"phase": phase_id, "count": count}).one()
        if phase.unsettled == 0:
            unit.outbox.drained.append(PhaseRef(run.id, phase_id, phase.size))
