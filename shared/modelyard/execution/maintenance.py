"""The heartbeat and the sweep, which a process that runs steps repeats once a second."""

import math
import time

from modelyard.base.background import TICK_S
from modelyard.engine.sweep import Sweeper
from modelyard.execution.executor import Executor


class Maintenance:
    """Renews this process's leases, and runs the sweep.

    It ends others' lapsed leases only while its own heartbeat has been steady.
    """

    def __init__(self, executor: Executor, sweeper: Sweeper) -> None:
        self._executor = executor
        self._sweeper = sweeper
        self._last_heartbeat_at = self._steady_since = -math.inf

    async def heartbeat(self) -> None:
        await self._executor.renew_leases()
        await self._sweeper.mark_alive()
        if not self._had_a_recent_heartbeat():
            self._steady_since = time.monotonic()
        self._last_heartbeat_at = time.monotonic()

    async def sweep(self) -> None:
        # After an outage every lease looks lapsed, so their holders get time to renew them.
        steady_for_s = time.monotonic() - self._steady_since
        reaps = self._had_a_recent_heartbeat() and steady_for_s >= 2 * TICK_S
        # While claims wait here, an unclaimed step is one of them, and a repeat only adds to them.
        await self._sweeper.repair(reaps=reaps, resends=not self._executor.is_behind)

    def _had_a_recent_heartbeat(self) -> bool:
        return time.monotonic() - self._last_heartbeat_at < 3 * TICK_S
