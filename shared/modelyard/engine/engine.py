"""The engine's front door: commit a change, then let its messages out."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection, Mapping
from contextlib import aclosing, suppress
from typing import TypeVar

from sqlalchemy import Connection

from modelyard.base.validation import Json
from modelyard.catalog.schema import RunLimits
from modelyard.dispatch.base import Outbox
from modelyard.domain.calls import Call
from modelyard.domain.runs import (
    ACTIVE,
    ResumeInput,
    RunEvent,
    RunSpec,
    RunStatus,
    StepResult,
    SubmitOptions,
)
from modelyard.domain.views import RunSummary, RunView, SpendReport
from modelyard.engine import lifecycle, queries
from modelyard.engine.events import Listeners
from modelyard.engine.resume import resume
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import Workflow
from modelyard.routing.stats import Samples
from modelyard.storage.database import Database, Priority, retry_on_outage

T = TypeVar("T")

_POLL_S = 1.0


class Engine:
    def __init__(
        self,
        database: Database,
        executor_id: str,
        limits: RunLimits,
        workflows: Mapping[str, Workflow],
    ) -> None:
        self.limits = limits
        self.workflows = workflows
        self.listeners = Listeners()
        self.last_resumed = ""
        self.after_commit: list[Callable[[Outbox], None]] = []
        self._database = database
        self._executor_id = executor_id

    async def transact(
        self, work: Callable[[UnitOfWork], T], priority: Priority = "interactive"
    ) -> T:
        # A caller who gives up cannot stop the commit, so it must not stop the messages either.
        return await asyncio.shield(self._commit(work, priority))

    async def submit(self, spec: RunSpec, options: SubmitOptions) -> str:
        return await self.transact(
            lambda unit: lifecycle.submit(unit, spec, options), priority_of(spec.interactive)
        )

    async def earlier_submission(self, options: SubmitOptions) -> str | None:
        if options.idempotency_key is None:
            return None
        return await self._database.read(lambda sql: lifecycle.earlier_submission(sql, options))

    async def cancel(self, run_id: str, owner: str | None) -> None:
        await self.progress(run_id, owner)
        await self.transact(lambda unit: lifecycle.cancel(unit, run_id))

    async def resume(self, run_id: str, owner: str | None, given: ResumeInput) -> None:
        await self.progress(run_id, owner)
        await self.transact(lambda unit: resume(unit, run_id, given), "bulk")
        self.last_resumed = run_id

    async def close_phase(self, run_id: str, phase_id: str) -> bool:
        """The body of a chord's callback."""
        return await self.transact(
            lambda unit: lifecycle.close_phase(unit, run_id, phase_id, "callback"), "bulk"
        )

    async def progress(self, run_id: str, owner: str | None) -> RunEvent:
        return await self._database.read(lambda sql: queries.progress(sql, run_id, owner))

    async def view(self, run_id: str, owner: str | None) -> RunView:
        return await self._database.read(lambda sql: queries.view(sql, run_id, owner))

    async def summaries(
        self, owner: str | None, status: RunStatus | None, kind: str | None, limit: int, offset: int
    ) -> list[RunSummary]:
        return await self._database.read(
            lambda sql: queries.summaries(sql, owner, status, kind, limit, offset)
        )

    async def with_inputs(
        self, owner: str | None, kinds: Collection[str], id_prefix: str, limit: int
    ) -> list[tuple[RunSummary, Json]]:
        return await self._database.read(
            lambda sql: queries.with_inputs(sql, owner, kinds, id_prefix, limit)
        )

    async def last_exchange(
        self, run_id: str, owner: str | None
    ) -> tuple[str, Json, Call, StepResult | None]:
        return await self._database.read(lambda sql: queries.last_exchange(sql, run_id, owner))

    async def spending(
        self, owner: str | None, since: str, models: Collection[str] | None
    ) -> SpendReport:
        return await self._database.read(lambda sql: queries.spending(sql, owner, since, models))

    async def recent_samples(self) -> Samples:
        return await self._database.read(queries.recent_samples)

    async def watch(self, run_id: str, owner: str | None) -> AsyncGenerator[RunEvent]:
        """The run's state, then its events, until it stops moving. Its status comes from SQL."""
        with self.listeners.listen(run_id) as news:
            state = await self.progress(run_id, owner)
            yield state
            while state.status in ACTIVE:
                with suppress(TimeoutError):
                    while True:
                        async with asyncio.timeout(_POLL_S):
                            event = await news.get()
                        if event.type == "run" and event.status not in ACTIVE:
                            break
                        yield event
                latest = await retry_on_outage(lambda: self.progress(run_id, owner))
                if latest != state:
                    yield (state := latest)

    async def wait(self, run_id: str, owner: str | None) -> None:
        """Until the run stops moving."""
        async with aclosing(self.watch(run_id, owner)) as events:
            async for _ in events:
                pass

    async def _commit(self, work: Callable[[UnitOfWork], T], priority: Priority) -> T:
        def transaction(sql: Connection) -> tuple[T, Outbox]:
            unit = UnitOfWork(sql, self._executor_id, self.limits, self.workflows)
            return unit.apply(work), unit.outbox

        value, outbox = await self._database.write(transaction, priority)
        for send in self.after_commit:
            send(outbox)
        return value


def priority_of(interactive: bool) -> Priority:
    return "interactive" if interactive else "bulk"
