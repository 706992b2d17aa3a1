"""Stop the runs of a user who has been revoked."""

from sqlalchemy import Connection, select

from modelyard.domain.runs import ACTIVE, RunError
from modelyard.engine.lifecycle import stop
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.storage.tables import runs


def active_runs_of(sql: Connection, owner: str) -> list[str]:
    return list(
        sql.scalars(select(runs.c.id).where(runs.c.owner == owner, runs.c.status.in_(ACTIVE)))
    )


def cancel_as_revoked(unit: UnitOfWork, run_id: str) -> None:
    """Cancel a run if it is active, and say why."""
    run = unit.lock_run(run_id)
    if run and run.status in ACTIVE:
        stop(unit, run, "cancelled", None)
        message = f"{run.owner} was revoked; give them a new token before resuming this run"
        run.error = RunError(code="owner_revoked", message=message).model_dump()
