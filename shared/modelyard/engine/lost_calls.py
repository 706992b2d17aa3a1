"""Book the calls of processes that were lost before they could say what the calls cost."""

import time
from functools import partial

from sqlalchemy import Connection, exists, select, update

from modelyard.accounting.reservations import IS_OPEN, book, forget_old_bookings
from modelyard.base.background import TICK_S
from modelyard.engine.rows import RunRow
from modelyard.engine.unit_of_work import Transactions, UnitOfWork
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import reservations, steps

_LEASE_HOLDS = exists().where(
    steps.c.run_id == reservations.c.run_id,
    steps.c.id == reservations.c.step_id,
    steps.c.lease_token == reservations.c.id,
    steps.c.due_at > NOW,
)
_IS_LOST = IS_OPEN & (reservations.c.due_at <= NOW) & ~_LEASE_HOLDS
_LOST = select(reservations.c.id, reservations.c.run_id).where(_IS_LOST)


class LostCalls:
    """Finds reservations whose holders have gone, and books them. Any process may run one."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._suspects: dict[str, float] = {}
        self._looked_at = 0.0

    async def book_all(self) -> None:
        """Book what looks lost now, as a process does when it starts."""
        await self._book(await self._transactions.database.read(_find))

    async def book_confirmed(self) -> None:
        """Book what has looked lost for a while.

        After an outage of SQL everything looks lost, until its holder has had time to renew it.
        """
        lost = await self._transactions.database.read(_find)
        now = time.monotonic()
        earlier = self._suspects if now - self._looked_at < 3 * TICK_S else {}
        self._suspects = {key: earlier.get(key, now) for key in lost}
        self._looked_at = now
        await self._book(
            {key: lost[key] for key, since in self._suspects.items() if now - since > 1.5 * TICK_S}
        )

    async def _book(self, lost: dict[str, str | None]) -> None:
        # A transaction for each run, so that none holds two runs' locks.
        for run_id in set(lost.values()):
            ids = [key for key in lost if lost[key] == run_id]
            await self._transactions.run(partial(_book, ids=ids, run_id=run_id), "maintenance")


def book_lost_calls_of(unit: UnitOfWork, run: RunRow) -> None:
    """Book the calls of a locked run whose steps' leases have lapsed."""
    run.cost_usd += book(unit.sql, _IS_LOST & (reservations.c.run_id == run.id), run.id)


def await_costs_of(unit: UnitOfWork, run: RunRow) -> None:
    """Give the workers of a run that is being stopped time to report what its calls cost."""
    of_the_run = update(reservations).where(IS_OPEN, reservations.c.run_id == run.id)
    unit.sql.execute(of_the_run.values(due_at=NOW + unit.limits.lease_s))


def _find(sql: Connection) -> dict[str, str | None]:
    return {row.id: row.run_id for row in sql.execute(_LOST)}


def _book(unit: UnitOfWork, ids: list[str], run_id: str | None) -> None:
    run = unit.lock_run(run_id) if run_id else None
    usd = book(unit.sql, _IS_LOST & reservations.c.id.in_(ids), run.id if run else None)
    if run:
        run.cost_usd += usd
    forget_old_bookings(unit.sql)
