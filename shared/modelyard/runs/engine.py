"""The engine's front door: commit a change, then let its messages out."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping
from contextlib import aclosing, suppress
from typing import TypeVar

from sqlalchemy import Connection

from modelyard.catalog.schema import Runs
from modelyard.errors import Unavailable
from modelyard.gateway.calls import Call
from modelyard.gateway.quality import Samples
from modelyard.runs import lifecycle, queries
from modelyard.runs.change import Change, Effects
from modelyard.runs.events import Listeners
from modelyard.runs.model import (
    MOVING,
    Blueprint,
    Given,
    Json,
    RunEvent,
    RunStatus,
    StepResult,
    Terms,
)
from modelyard.runs.resume import resume
from modelyard.runs.views import RunSummary, RunView, SpendReport
from modelyard.runs.workflow import Workflow
from modelyard.storage.database import Database, Priority

T = TypeVar("T")

_POLL_S = 1.0
_OUTAGE_PATIENCE_S = 60.0


class Engine:
    def __init__(
        self, database: Database, host: str, limits: Runs, workflows: Mapping[str, Workflow]
    ) -> None:
        self.limits = limits
        self.workflows = workflows
        self.listeners = Listeners()
        self.last_resumed = ""
        self.after_commit: list[Callable[[Effects], None]] = []
        self._database = database
        self._host = host

    async def change(self, work: Callable[[Change], T], priority: Priority = "urgent") -> T:
        # A caller who gives up cannot stop the commit, so it must not stop the messages either.
        return await asyncio.shield(self._commit(work, priority))

    async def submit(self, blueprint: Blueprint, terms: Terms) -> str:
        return await self.change(
            lambda change: lifecycle.submit(change, blueprint, terms), priority_of(blueprint.urgent)
        )

    async def earlier_submission(self, terms: Terms) -> str | None:
        if terms.idempotency_key is None:
            return None
        return await self._database.read(lambda sql: lifecycle.earlier_submission(sql, terms))

    async def cancel(self, run_id: str, owner: str | None) -> None:
        await self.progress(run_id, owner)
        await self.change(lambda change: lifecycle.cancel(change, run_id))

    async def resume(self, run_id: str, owner: str | None, given: Given) -> None:
        await self.progress(run_id, owner)
        await self.change(lambda change: resume(change, run_id, given), "bulk")
        self.last_resumed = run_id

    async def close_phase(self, run_id: str, phase_id: str) -> bool:
        """The body of a chord's callback."""
        return await self.change(
            lambda change: lifecycle.close_phase(change, run_id, phase_id, "callback"), "bulk"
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
            while state.status in MOVING:
                with suppress(TimeoutError):
                    while True:
                        async with asyncio.timeout(_POLL_S):
                            event = await news.get()
                        if event.type == "run" and event.status not in MOVING:
                            break
                        yield event
                latest = await patiently(lambda: self.progress(run_id, owner))
                if latest != state:
                    yield (state := latest)

    async def wait(self, run_id: str, owner: str | None) -> None:
        """Until the run stops moving."""
        async with aclosing(self.watch(run_id, owner)) as events:
            async for _ in events:
                pass

    async def _commit(self, work: Callable[[Change], T], priority: Priority) -> T:
        def transaction(sql: Connection) -> tuple[T, Effects]:
            change = Change(sql, self._host, self.limits, self.workflows)
            return change.apply(work), change.effects

        value, effects = await self._database.write(transaction, priority)
        for send in self.after_commit:
            send(effects)
        return value


def priority_of(urgent: bool) -> Priority:
    return "urgent" if urgent else "bulk"


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    """Ride out a database restart."""
    give_up_at = time.monotonic() + _OUTAGE_PATIENCE_S
    while True:
        try:
            return await work()
        except Unavailable:
            if time.monotonic() > give_up_at:
                raise
            await asyncio.sleep(0.5)
