"""The engine's transactions: each commits a change, and then sends the messages that it made."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import Connection, select, update

from modelyard.catalog.schema import RunLimits
from modelyard.dispatch.base import Dispatcher, Outbox
from modelyard.domain.runs import RunEvent
from modelyard.engine.rows import RUN_COLUMNS, THE_RUN, RunRow
from modelyard.engine.workflow import AnyWorkflow
from modelyard.storage.database import AnyRow, Database, Priority
from modelyard.storage.tables import runs

_UPDATE_RUN = update(runs).where(THE_RUN)
# FOR NO KEY UPDATE, which does not hold up other transactions' foreign-key checks.
_LOCK_RUN = select(*RUN_COLUMNS).where(THE_RUN).with_for_update(key_share=True)


@dataclass(frozen=True)
class UnitOfWork:
    """One open transaction, with the runs that it has locked and the messages that it has made."""

    sql: Connection
    executor_id: str
    limits: RunLimits
    workflows: Mapping[str, AnyWorkflow]
    outbox: Outbox = field(default_factory=Outbox)
    _locked: dict[str, tuple[RunRow, AnyRow]] = field(default_factory=dict)

    def apply[T](self, work: Callable[[UnitOfWork], T]) -> T:
        """Do `work`, then write back what it changed in the runs that it locked."""
        value = work(self)
        for run, before in self._locked.values():
            altered = {name: new for name, new in vars(run).items() if new != getattr(before, name)}
            if altered:
                self.sql.execute(_UPDATE_RUN, {"run": run.id, **altered})
        return value

    def lock_run(self, run_id: str) -> RunRow | None:
        """Lock a run until the transaction ends. None means that it has been deleted."""
        if run_id not in self._locked:
            if (row := self.sql.execute(_LOCK_RUN, {"run": run_id}).first()) is None:
                return None
            self._locked[run_id] = (RunRow(*row), row)
        return self._locked[run_id][0]

    def announce(
        self, run: RunRow, subject: Literal["run", "phase", "step"], status: str, **about: Any
    ) -> None:
        """Add an event to the outbox."""
        event = RunEvent(
            run_id=run.id,
            type=subject,
            status=status,
            settled=run.steps_settled,
            total=run.steps_total,
            **about,
        )
        self.outbox.events.append(event)


@dataclass(frozen=True)
class Transactions:
    """Runs units of work. Only the engine's own classes call it; their methods take data."""

    database: Database
    executor_id: str
    limits: RunLimits
    workflows: Mapping[str, AnyWorkflow]
    dispatcher: Dispatcher
    # Each is given the events of every transaction that this process commits.
    subscribers: list[Callable[[Sequence[RunEvent]], None]] = field(default_factory=list)

    async def read[T](self, work: Callable[[UnitOfWork], T]) -> T:
        """Run `work` that only reads, and so needs no transaction."""
        return await self.database.read(lambda sql: work(self._unit(sql)))

    async def run[T](
        self, work: Callable[[UnitOfWork], T], priority: Priority, *, durable: bool = True
    ) -> T:
        # A caller who gives up cannot stop the commit, so it must not stop the messages either.
        return await asyncio.shield(self._commit(work, priority, durable))

    async def _commit[T](
        self, work: Callable[[UnitOfWork], T], priority: Priority, durable: bool
    ) -> T:
        def transaction(sql: Connection) -> tuple[T, Outbox]:
            unit = self._unit(sql)
            return unit.apply(work), unit.outbox

        value, outbox = await self.database.write(transaction, priority, durable=durable)
        self.dispatcher.dispatch(outbox)
        if outbox.events:
            for subscriber in self.subscribers:
                subscriber(outbox.events)
        return value

    def _unit(self, sql: Connection) -> UnitOfWork:
        return UnitOfWork(sql, self.executor_id, self.limits, self.workflows)


def priority_of(*, interactive: bool) -> Priority:
    return "interactive" if interactive else "bulk"
