"""Buffer chats' attempts in memory and store them in batches, so that a chat waits for no write.

A user with a budget is held to it by a budget lease: a share of the budget that SQL has set aside
for this process, and that calls then reserve from in memory.
"""

import asyncio
import time
from dataclasses import dataclass, field

from modelyard.accounting.budget_leases import BudgetRequest, renew_budget_lease
from modelyard.domain.calls import Attempt, Deferred, OverBudget
from modelyard.routing.stats import ModelStatsStore
from modelyard.storage.database import Database, retry_on_outage

_FULLY_RESERVED_WAIT_S = 0.05


@dataclass
class UserBuffer:
    """One user's unsaved attempts, and this process's share of their budget."""

    owner: str
    unsaved: list[Attempt] = field(default_factory=list)
    # Batches that SQL has not confirmed. It may have them all the same, so they are kept apart.
    unconfirmed: list[list[Attempt]] = field(default_factory=list)
    # Of the share: what calls in flight may yet cost, and the rest.
    reserved_usd: float = 0.0
    free_usd: float = 0.0
    good_until: float = 0.0
    was_used: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def covers(self, usd: float) -> bool:
        return usd <= self.free_usd and time.monotonic() <= self.good_until

    def reserve(self, usd: float) -> bool:
        if not self.covers(usd):
            return False
        self.free_usd -= usd
        self.reserved_usd += usd
        self.was_used = True
        return True

    def record(self, attempt: Attempt, reserved_usd: float) -> None:
        """Add an attempt, and give back what it reserved but did not cost."""
        self.unsaved.append(attempt)
        if reserved_usd:
            self.reserved_usd = max(0.0, round(self.reserved_usd - reserved_usd, 12))
            self.free_usd += reserved_usd - (attempt.cost_usd or 0.0)


class UsageBuffer:
    """The buffers of all the users who chat through this process, whose name is `holder`."""

    def __init__(
        self, database: Database, model_stats: ModelStatsStore, holder: str, lease_s: float
    ) -> None:
        self._database = database
        self._model_stats = model_stats
        self._holder = holder
        self._lease_s = lease_s
        self._buffers: dict[str, UserBuffer] = {}

    def for_user(self, name: str) -> UserBuffer:
        if (buffer := self._buffers.get(name)) is None:
            buffer = self._buffers[name] = UserBuffer(name)
        return buffer

    async def reserve(self, buffer: UserBuffer, usd: float) -> OverBudget | Deferred | None:
        """Reserve from the user's share, and ask SQL for a larger one if it is too small."""
        if buffer.reserve(usd):
            return None
        if refusal := await self._flush_user(buffer, usd):
            return OverBudget(refusal)
        return None if buffer.reserve(usd) else Deferred(_FULLY_RESERVED_WAIT_S)

    async def flush(self) -> None:
        """Store every buffer, renew the shares that are in use, and give the rest back."""
        for buffer in list(self._buffers.values()):
            if buffer.unsaved or buffer.unconfirmed or buffer.reserved_usd or buffer.free_usd:
                await self._flush_user(buffer, 0.0)

    async def aclose(self) -> None:
        for buffer in self._buffers.values():
            buffer.was_used = False
        await retry_on_outage(self.flush)

    async def _flush_user(self, buffer: UserBuffer, wanted_usd: float) -> str | None:
        """Flush one buffer, and return the reason if the budget cannot cover `wanted_usd`.

        Flushes take turns even if their caller leaves: a grant must see what the last one stored.
        """
        await buffer.lock.acquire()
        if wanted_usd and buffer.covers(wanted_usd):
            buffer.lock.release()
            return None
        renewal = asyncio.create_task(self._renew(buffer, wanted_usd))
        renewal.add_done_callback(lambda _: buffer.lock.release())
        return await asyncio.shield(renewal)

    async def _renew(self, buffer: UserBuffer, wanted_usd: float) -> str | None:
        if buffer.unsaved:
            buffer.unconfirmed.append(buffer.unsaved)
            buffer.unsaved = []
        batches = buffer.unconfirmed

        # Calls go on reserving while SQL is asked, so a share that is given back ends now.
        wants_more = bool(wanted_usd or buffer.was_used)
        buffer.was_used = False
        if not wants_more:
            buffer.free_usd = 0.0
        request = BudgetRequest(
            holder=self._holder,
            owner=buffer.owner,
            reserved_usd=buffer.reserved_usd,
            free_usd=buffer.free_usd,
            wanted_usd=wanted_usd,
            wants_more=wants_more,
            lease_s=self._lease_s,
        )

        asked_at = time.monotonic()
        grant = await self._database.write(lambda sql: renew_budget_lease(sql, request, batches))
        buffer.unconfirmed = []
        buffer.free_usd += grant.usd - request.reserved_usd - request.free_usd
        buffer.good_until = asked_at + self._lease_s / 2
        await self._model_stats.record([*batch for batch in batches])
        return grant.refusal
