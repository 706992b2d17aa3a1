"""Move steps through the DAG. The work for one step is in proportion to its own edges."""

import secrets
from collections import Counter, deque
from collections.abc import Mapping, Sequence

from sqlalchemy import Integer, bindparam, case, func, insert, select, update

from modelyard.gateway.calls import Call
from modelyard.runs.change import (
    STEPS_OF_THE_RUN,
    TICKET_COLUMNS,
    UPDATE_STEP,
    AnyRow,
    Change,
    PhaseRef,
    Run,
    ticket_for,
)
from modelyard.runs.model import AWAITING_CALLER, Json
from modelyard.runs.workflow import Ending
from modelyard.storage.dialects import NOW, greatest
from modelyard.storage.tables import phases, steps

REPUBLISH_AFTER_S = 3.0
CALLBACK_GRACE_S = 5.0

UNCLAIMED = {"lease_token": None, "due_at": None, "reserved_usd": 0.0}
HELD = steps.c.lease_token == bindparam("token")

_IN_WINDOW = (
    (steps.c.host == bindparam("host"))
    & (steps.c.owner == bindparam("owner"))
    & (steps.c.urgent == bindparam("urgent"))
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
    select(*TICKET_COLUMNS)
    .where(_IN_WINDOW, steps.c.status == "ready")
    .order_by(steps.c.position)
    .limit(_ROOM)
    .with_for_update(skip_locked=True)
)
_QUEUE = UPDATE_STEP.values(status="queued", queued_at=NOW, due_at=NOW + REPUBLISH_AFTER_S)

_SETTLED_COLUMNS = (*TICKET_COLUMNS, steps.c.status, steps.c.dependents)
_SETTLE = UPDATE_STEP.where(HELD).returning(*_SETTLED_COLUMNS)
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


def call_columns(call: Call, state: Json) -> Json:
    """The columns of a step that is about to make `call`."""
    return {
        "call": call.model_dump(exclude_defaults=True),
        "walk": {"rungs": call.chain, "place": call.place and call.place.model_dump()},
        "state": state,
    }


def open_phases(change: Change, run: Run, depths: Mapping[str, int]) -> dict[int, str]:
    """Open a chord for each depth, and return their ids. A lone step needs none."""
    if len(depths) < 2:
        return {}
    sizes = Counter(depths.values())
    ids = {depth: f"{run.id}-{depth}-{secrets.token_hex(4)}" for depth in sorted(sizes)}
    change.sql.execute(
        insert(phases).values(run_id=run.id, opened_at=run.now),
        [
            {"id": id, "number": depth, "size": sizes[depth], "unsettled": sizes[depth]}
            for depth, id in ids.items()
        ],
    )
    change.effects.opened += [PhaseRef(run.id, id, sizes[depth]) for depth, id in ids.items()]
    return ids


def release(change: Change, owner: str, urgent: bool) -> None:
    """Publish as many of an owner's ready steps as their window has room for.

    Consults and plans have a window each. Early positions go first, so that a short plan is not
    stuck behind its owner's long one.
    """
    window = {"owner": owner, "urgent": urgent, "window": change.limits.steps_per_user}
    if ready := change.sql.execute(_NEXT_READY, window | {"host": change.host}).all():
        change.sql.execute(_QUEUE, [{"run": step.run_id, "step": step.id} for step in ready])
        change.effects.to_run += map(ticket_for, ready)


def settle(change: Change, run: Run, ends: Sequence[tuple[str, str, Ending]]) -> list[bool]:
    """Store each step's end and free or block its dependents, if its token still holds."""
    settled = [_settle(change, run, *end) for end in ends]
    _count_in_phases(change, run, [step for steps in settled for step in steps])
    return list(map(bool, settled))


def _settle(change: Change, run: Run, step_id: str, token: str, ending: Ending) -> list[AnyRow]:
    status, result = ending.status, ending.result
    end = {"status": status, "result": result.model_dump(exclude_defaults=True), **UNCLAIMED}
    if ending.resume_at:
        end |= call_columns(ending.resume_at.call, ending.resume_at.state)
    key = {"run": run.id, "step": step_id, "token": token}
    if (step := change.sql.execute(_SETTLE, key | end).first()) is None:
        return []
    blocked = _pass_on(change, step)
    change.effects.to_report += [ticket_for(row) for row in blocked if row.phase_id]
    run.steps_settled += 1 + len(blocked)
    change.announce(run, "step", status, step=step_id, model=result.model)
    for row in blocked:
        change.announce(run, "step", row.status, step=row.id)
    return [step, *blocked]


def _pass_on(change: Change, first: AnyRow) -> list[AnyRow]:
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
            newly_blocked = change.sql.execute(_BLOCK, dependents | {"status": fate}).all()
            blocked += newly_blocked
            queue += newly_blocked
        change.sql.execute(_MEET_ONE_NEED, dependents)
    return blocked


def _count_in_phases(change: Change, run: Run, settled: Sequence[AnyRow]) -> None:
    for phase_id, count in Counter(step.phase_id for step in settled if step.phase_id).items():
        phase = change.sql.execute(_COUNT_IN_PHASE, {"phase": phase_id, "count": count}).one()
        if phase.unsettled == 0:
            change.effects.drained.append(PhaseRef(run.id, phase_id, phase.size))
