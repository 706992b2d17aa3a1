"""Move steps through the DAG. The work for one step is in proportion to its own edges."""

import secrets
from collections import Counter, deque
from collections.abc import Mapping, Sequence

from sqlalchemy import case, func, insert, select, tuple_, update

from modelyard.runs.change import TICKET_COLUMNS, AnyRow, Change, PhaseRef, is_step, ticket_for
from modelyard.runs.model import AWAITING_CALLER, StepResult, StepStatus
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import phases, runs, steps

REPUBLISH_AFTER_S = 3.0
CALLBACK_GRACE_S = 5.0

UNCLAIMED = {"lease_token": None, "due_at": None, "reserved_usd": 0.0}
_SETTLING_COLUMNS = (*TICKET_COLUMNS, steps.c.status, steps.c.dependents)


def open_phases(change: Change, run_id: str, depths: Mapping[str, int]) -> dict[int, str]:
    """Open a chord for each depth, and return their ids. A lone step needs none."""
    if len(depths) < 2:
        return {}
    sizes = Counter(depths.values())
    ids = {depth: f"{run_id}-{depth}-{secrets.token_hex(4)}" for depth in sorted(sizes)}
    change.sql.execute(
        insert(phases).values(run_id=run_id, opened_at=NOW),
        [
            {"id": id, "number": depth, "size": sizes[depth], "unsettled": sizes[depth]}
            for depth, id in ids.items()
        ],
    )
    change.effects.opened += [PhaseRef(run_id, id, sizes[depth]) for depth, id in ids.items()]
    return ids


def release(change: Change, owner: str, urgent: bool) -> None:
    """Publish as many of an owner's ready steps as their window has room for.

    Consults and plans have a window each. Early positions go first, so that a short plan is not
    stuck behind its owner's long one.
    """
    own = steps.alias("own")
    window = (own.c.host == change.host) & (own.c.owner == owner) & (own.c.urgent == urgent)
    published = select(func.count()).where(window, own.c.status.in_(["queued", "running"]))
    room = change.limits.steps_per_user - change.sql.execute(published).scalar_one()
    if room <= 0:
        return
    chosen = (
        select(own.c.run_id, own.c.id)
        .where(window, own.c.status == "ready")
        .order_by(own.c.position)
        .limit(room)
        .with_for_update(skip_locked=True)
    )
    if keys := [tuple(key) for key in change.sql.execute(chosen)]:
        released = change.sql.execute(
            update(steps)
            .where(tuple_(steps.c.run_id, steps.c.id).in_(keys))
            .values(status="queued", due_at=NOW + REPUBLISH_AFTER_S, times_sent=1)
            .returning(*TICKET_COLUMNS)
        )
        change.effects.to_run += sorted(map(ticket_for, released), key=lambda t: t.position)


def settle(
    change: Change, run: AnyRow, step_id: str, status: StepStatus, result: StepResult
) -> AnyRow:
    """Store a step's end, free or block what depends on it, and return the run as it now is."""
    step = change.sql.execute(
        update(steps)
        .where(is_step(run.id, step_id))
        .values(status=status, result=result.model_dump(exclude_defaults=True), **UNCLAIMED)
        .returning(*_SETTLING_COLUMNS)
    ).one()
    blocked = _pass_on(change, step)
    change.effects.to_report += [ticket_for(row) for row in blocked if row.phase_id]
    _count_in_phases(change, run.id, [step, *blocked])
    run = change.sql.execute(
        update(runs)
        .where(runs.c.id == run.id)
        .values(steps_settled=runs.c.steps_settled + 1 + len(blocked))
        .returning(runs)
    ).one()
    change.announce(run, "step", status, step=step_id, model=result.model)
    for row in blocked:
        change.announce(run, "step", row.status, step=row.id)
    return run


def _pass_on(change: Change, first: AnyRow) -> list[AnyRow]:
    """Tell dependents that `first` has settled; return those that can now never run."""
    blocked: list[AnyRow] = []
    queue = deque([first])
    while queue:
        step = queue.popleft()
        if not step.dependents:
            continue
        waiting = update(steps).where(
            steps.c.run_id == step.run_id,
            steps.c.id.in_(step.dependents),
            steps.c.status == "pending",
        )
        if step.status != "succeeded":
            fate = "held" if step.status in AWAITING_CALLER else "skipped"
            strict = waiting.where(~steps.c.after_any).values(status=fate)
            newly_blocked = change.sql.execute(strict.returning(*_SETTLING_COLUMNS)).all()
            blocked += newly_blocked
            queue += newly_blocked
        next_status = case((steps.c.unmet == 1, "ready"), else_="pending")
        change.sql.execute(waiting.values(unmet=steps.c.unmet - 1, status=next_status))
    return blocked


def _count_in_phases(change: Change, run_id: str, settled: Sequence[AnyRow]) -> None:
    for phase_id, count in Counter(step.phase_id for step in settled if step.phase_id).items():
        phase = change.sql.execute(
            update(phases)
            .where(phases.c.id == phase_id)
            .values(
                unsettled=phases.c.unsettled - count,
                due_at=case((phases.c.unsettled == count, NOW + CALLBACK_GRACE_S)),
            )
            .returning(phases.c.size, phases.c.unsettled)
        ).one()
        if phase.unsettled == 0:
            change.effects.drained.append(PhaseRef(run_id, phase_id, phase.size))
