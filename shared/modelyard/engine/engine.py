"""The engine as a front-end sees it: start, stop, resume and watch runs."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

from modelyard.domain.runs import ACTIVE, ResumeInput, RunEvent, RunSpec, SubmitOptions
from modelyard.domain.views import RunView
from modelyard.engine import lifecycle
from modelyard.engine.events import Listeners
from modelyard.engine.executors import find_orphans
from modelyard.engine.queries import RunReader
from modelyard.engine.resume import resume
from modelyard.engine.revoking import active_runs_of, cancel_as_revoked
from modelyard.engine.sweep import Sweeper
from modelyard.engine.unit_of_work import Transactions, priority_of
from modelyard.storage.database import retry_on_outage

_POLL_S = 1.0


class Engine:
    """Changes runs on their callers' behalf. An `owner` of None is an admin, who may change any."""

    def __init__(self, transactions: Transactions, listeners: Listeners, sweeper: Sweeper) -> None:
        self._transactions = transactions
        self._listeners = listeners
        self._sweeper = sweeper
        self._runs = RunReader(transactions.database)

    async def submit(self, spec: RunSpec, options: SubmitOptions) -> str:
        """Start a run and return its id, or the id of the run that its key already started."""
        priority = priority_of(interactive=spec.interactive)
        return await self._transactions.run(
            lambda unit: lifecycle.submit(unit, spec, options), priority
        )

    async def earlier_submission(self, options: SubmitOptions) -> str | None:
        """The id of the run that this idempotency key has already started, if any."""
        if options.idempotency_key is None:
            return None
        database = self._transactions.database
        return await database.read(lambda sql: lifecycle.earlier_submission(sql, options))

    async def cancel(self, run_id: str, owner: str | None) -> None:
        await self._runs.progress(run_id, owner)
        await self._transactions.run(lambda unit: lifecycle.cancel(unit, run_id), "interactive")

    async def stop_revoked(self, owner: str) -> None:
        """Cancel a revoked user's active runs. One that starts later is cancelled at its claim."""
        transactions = self._transactions
        for run_id in await transactions.database.read(lambda sql: active_runs_of(sql, owner)):
            await transactions.run(partial(cancel_as_revoked, run_id=run_id), "interactive")

    async def resume(self, run_id: str, owner: str | None, given: ResumeInput) -> None:
        await self._runs.progress(run_id, owner)
        await self._transactions.run(lambda unit: resume(unit, run_id, given), "bulk")
        self._sweeper.also_adopt(run_id)

    async def is_orphan(self, run_id: str) -> bool:
        """Whether a run is active, and belongs to another process that has gone silent."""
        transactions = self._transactions
        return bool(await transactions.read(lambda unit: find_orphans(unit, run_id=run_id)))

    async def discard(self, run_id: str) -> None:
        """Stop a run and delete it. It is for runs that call no model, and so cost nothing."""
        await self._transactions.run(lambda unit: lifecycle.discard(unit, run_id), "interactive")

    async def watch(self, run_id: str, owner: str | None) -> AsyncGenerator[RunEvent]:
        """The run's state, then its events, for as long as it is active.

        Events can be lost, so the run's own status always comes from SQL.
        """
        with self._listeners.listen(run_id) as events:
            state = await self._runs.progress(run_id, owner)
            yield state
            while state.status in ACTIVE:
                with suppress(TimeoutError):
                    while True:
                        async with asyncio.timeout(_POLL_S):
                            event = await events.get()
                        if event.type == "run" and event.status not in ACTIVE:
                            break
                        yield event
                latest = await retry_on_outage(lambda: self._runs.progress(run_id, owner))
                if latest != state:
                    state = latest
                    yield state

    async def wait(self, run_id: str, timeout_s: float | None = None) -> RunView:
        """The run, once it is no longer active or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), aclosing(self.watch(run_id, None)) as events:
                async for _ in events:
                    pass
        return await self._runs.view(run_id, None)
