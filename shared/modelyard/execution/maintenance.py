"""The heartbeat and the sweep, which a process that runs steps repeats once a second."""

import math

from modelyard.base.background import TICK_S
from modelyard.engine.sweep import Sweeper, TakeoverRules
from modelyard.execution.executor import Executor

_GRACE_AT_START_S = 2 * TICK_S


class Maintenance:
    """Renews this process's leases, and runs the sweep.

    A sleep, a stalled database and a jump of its clock all show as a gap between two heartbeats,
    on the database's clock. After one everything looks late, so nothing is judged late for as long
    as a lease, and never by a time that is more than a tick past the last heartbeat.
    """

    def __init__(
        self, executor: Executor, sweeper: Sweeper, rules: TakeoverRules, lease_s: float
    ) -> None:
        self._executor = executor
        self._sweeper = sweeper
        self._rules = rules
        self._lease_s = lease_s
        self._last_heartbeat_at: float | None = None
        self._started_at = math.inf
        self._grace_ends_at = 0.0
        # The start and the length of each pause that runs' deadlines have yet to be moved by.
        self._pauses: list[tuple[float, float]] = []

    async def heartbeat(self) -> None:
        await self._executor.renew_leases()
        now, executors_gap_s = await self._sweeper.mark_alive(self._rules.terms)
        gap_s = now - (self._last_heartbeat_at or now)
        self._last_heartbeat_at = now
        self._started_at = min(self._started_at, now)

        shortest_pause_s = max(2 * TICK_S, self._lease_s / 2)
        if not 0 <= gap_s < shortest_pause_s:
            self._grace_ends_at = now + self._lease_s
        # In a cluster, runs have lost no time if another worker went on meanwhile.
        if (paused_s := min(gap_s, executors_gap_s)) >= shortest_pause_s:
            self._pauses.append((now - paused_s + TICK_S, paused_s - TICK_S))

    async def sweep(self) -> None:
        while self._pauses:
            await self._sweeper.postpone_deadlines(*self._pauses[0])
            del self._pauses[0]

        last = self._last_heartbeat_at or 0.0
        horizon = last + TICK_S if last >= self._grace_ends_at else 0.0
        # A process that starts as an outage ends has seen no gap, and so waits a little too.
        if horizon and last >= self._started_at + _GRACE_AT_START_S:
            await self._sweeper.take_over(self._rules, horizon)
        # While claims wait here, an unclaimed step is one of them, and a repeat only adds to them.
        await self._sweeper.repair(horizon, resends=not self._executor.is_behind)
