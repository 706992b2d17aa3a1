"""Reservations: what calls in flight may cost, written to SQL before they are sent.

A reservation counts against budgets until its holder releases it, in the transaction that stores
the true cost. If the holder is lost, the reservation is booked as an estimate. Its row stays, so
that the estimate can be taken back should the holder turn out to have only paused.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update

from modelyard.accounting.store import add_to_spend, insert_attempts, take_from_spend
from modelyard.domain.calls import LOST, Attempt
from modelyard.storage.database import AnyRow
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import attempts, reservations

# Longer than any holder is expected to stay paused.
_BOOKED_KEPT_S = 40 * 86400

IS_OPEN = reservations.c.booked.is_(False)
# One that is there already is from a commit that went unconfirmed.
_HOLD = upsert(
    reservations,
    lambda new: new.values(
        booked=False, made_at=NOW, due_at=NOW + bindparam("good_for_s")
    ).on_conflict_do_nothing(),
)
_RELEASE = (
    delete(reservations).where(reservations.c.id.in_(bindparam("ids"))).returning(reservations)
)
_RESERVED = select(func.coalesce(func.sum(reservations.c.usd), 0.0)).where(IS_OPEN)
_RESERVED_BY_OWNER = _RESERVED.where(reservations.c.owner == bindparam("owner"))
_RESERVED_BY_RUN = _RESERVED.where(reservations.c.run_id == bindparam("run"))


class Reservation(NamedTuple):
    """One step's attempt, under its lease's token, or one front-end's chats for one user."""

    id: str
    owner: str
    model: str
    usd: float
    good_for_s: float = 0
    run_id: str | None = None
    step_id: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0


def hold(sql: Connection, new: Sequence[Reservation]) -> None:
    if new:
        sql.execute(_HOLD[sql.dialect.name], [each._asdict() for each in new])


def release(sql: Connection, ids: Collection[str]) -> float:
    """End these reservations, and return the USD of the estimates that this takes back."""
    booked = [row for row in sql.execute(_RELEASE, {"ids": list(ids)}) if row.booked]
    for row in booked:
        estimate = _estimate(row)
        sql.execute(delete(attempts).where(attempts.c.id == estimate.id))
        take_from_spend(sql, row.owner, estimate)
    return sum(row.usd for row in booked)


def book(sql: Connection, which: ColumnElement[bool], run_id: str | None) -> float:
    """Book these reservations as lost attempts of a run, or of none, and return their USD."""
    booking = update(reservations).where(IS_OPEN, which).values(booked=True)
    rows = sql.execute(booking.returning(reservations)).all()
    for row in rows:
        estimate = _estimate(row)
        place = {"run_id": run_id, "step_id": row.step_id}
        insert_attempts(sql, row.owner, [estimate.model_dump() | place])
        add_to_spend(sql, row.owner, [estimate])
    return float(sum(row.usd for row in rows))


def forget_old_bookings(sql: Connection) -> None:
    sql.execute(delete(reservations).where(~IS_OPEN, reservations.c.due_at < NOW - _BOOKED_KEPT_S))


def reserved_by(sql: Connection, owner: str) -> float:
    """What an owner's running steps and chats have reserved, in USD."""
    return float(sql.execute(_RESERVED_BY_OWNER, {"owner": owner}).scalar_one())


def reserved_for(sql: Connection, run_id: str) -> float:
    """What a run's running steps have reserved, in USD."""
    return float(sql.execute(_RESERVED_BY_RUN, {"run": run_id}).scalar_one())


def _estimate(row: AnyRow) -> Attempt:
    return Attempt(
        id=f"{LOST}-{row.id}",
        model=row.model,
        task_type=None,
        outcome=LOST,
        error="the process that made this call was lost, so it is booked at the most it can cost",
        worker="",
        started_at=row.made_at,
        latency_ms=0,
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        cost_usd=row.usd,
        estimated=True,
    )
