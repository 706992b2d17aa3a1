"""What a process that runs steps does once a second, for as long as it lives."""

import time
from functools import partial

import structlog

from modelyard.accounting.totals import add_batch
from modelyard.base.background import TICK_S
from modelyard.engine import sweep
from modelyard.engine.engine import Engine
from modelyard.execution.executor import Executor

log = structlog.get_logger()


class Maintenance:
    def __init__(self, engine: Engine, executor: Executor, *, adopts: bool) -> None:
        self._engine = engine
        self._executor = executor
        self._adopts = adopts
        self._last_beat_at = self._steady_since = -float("inf")

    async def beat(self) -> None:
        await self._executor.renew_leases()
        if not self._is_beating():
            self._steady_since = time.monotonic()
        self._last_beat_at = time.monotonic()

    async def sweep(self) -> None:
        # After an outage every lease looks lapsed, so their holders get time to renew them.
        reaps = self._is_beating() and time.monotonic() - self._steady_since >= 2 * TICK_S
        # While claims wait here, an unclaimed step is one of them, and a repeat only adds to them.
        resends = not self._executor.is_behind
        adopts = self._adopts or self._engine.last_resumed
        find = partial(sweep.find_repairs, reaps=reaps, adopts=adopts, resends=resends)
        for repair in await self._engine.transact(find, "maintenance"):
            await self._engine.transact(repair, "maintenance")

    async def prune(self) -> None:
        # First, so that the metrics keep the attempts that are about to go.
        while await self._engine.transact(lambda change: add_batch(change.sql), "bulk"):
            pass
        while await self._engine.transact(sweep.prune, "bulk"):
            pass

    def _is_beating(self) -> bool:
        return time.monotonic() - self._last_beat_at < 3 * TICK_S
