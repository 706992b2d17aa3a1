"""Account for chats without a write on their path: each user runs up a tab, settled in batches.

A user with a budget is held to it by an allowance: a share of the budget that SQL has set aside
for this process, and that calls then reserve from in memory.
"""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from modelyard.accounting.budget_leases import BudgetRequest, renew_budget_lease
from modelyard.domain.calls import Attempt, Deferred, OverBudget
from modelyard.engine.engine import Engine
from modelyard.routing.stats import ModelStatsStore
from modelyard.storage.database import retry_on_outage

_CROWDED_WAIT_S = 0.05


@dataclass
class UserBuffer:
    unsaved: list[Attempt] = field(default_factory=list)
    # Batches that SQL has not confirmed. It may have them all the same, so they are kept apart.
    unconfirmed: list[list[Attempt]] = field(default_factory=list)
    # Of the allowance: what calls in flight may yet cost, and what is not spoken for.
    reserved_usd: float = 0.0
    free_usd: float = 0.0
    good_until: float = 0.0
    was_drawn_on: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def covers(self, usd: float) -> bool:
        return usd <= self.free_usd and time.monotonic() <= self.good_until

    def take(self, usd: float) -> bool:
        if not self.covers(usd):
            return False
        self.free_usd, self.reserved_usd, self.was_drawn_on = (
            self.free_usd - usd,
            self.reserved_usd + usd,
            True,
        )
        return True


class UsageBuffer:
    def __init__(self, engine: Engine, model_stats: ModelStatsStore, holder: str) -> None:
        self._engine, self._model_stats, self._holder = engine, model_stats, holder
        self._buffers: dict[str, UserBuffer] = {}

    def for_user(self, name: str) -> UserBuffer:
        if (buffer := self._buffers.get(name)) is None:
            buffer = self._buffers[name] = UserBuffer()
        return buffer

    async def settle(self) -> None:
        """Book every tab, top up the allowances that are in use, and give the rest back."""
        for owner, buffer in list(self._buffers.items()):
            if buffer.unsaved or buffer.unconfirmed or buffer.reserved_usd or buffer.free_usd:
                await self._settle(owner, buffer, 0.0)

    async def close(self) -> None:
        for buffer in self._buffers.values():
            buffer.was_drawn_on = False
        await retry_on_outage(self.settle)

    async def draw(
        self, owner: str, buffer: UserBuffer, usd: float
    ) -> OverBudget | Deferred | None:
        if refusal := await self._settle(owner, buffer, usd):
            return OverBudget(refusal)
        return None if buffer.take(usd) else Deferred(_CROWDED_WAIT_S)

    async def _settle(self, owner: str, buffer: UserBuffer, usd: float) -> str | None:
        """One at a time, though its caller leaves: the next grant must see what this one books."""
        await buffer.lock.acquire()
        if usd and buffer.covers(usd):
            buffer.lock.release()
            return None
        renewal = asyncio.create_task(self._renew(owner, buffer, usd))
        renewal.add_done_callback(lambda _: buffer.lock.release())
        return await asyncio.shield(renewal)

    async def _renew(self, owner: str, buffer: UserBuffer, usd: float) -> str | None:
        if buffer.unsaved:
            buffer.unconfirmed.append(buffer.unsaved)
            buffer.unsaved = []
        batches = buffer.unconfirmed
        # Calls go on drawing while SQL is asked, so what they may draw counts as spoken for.
        wants_more = bool(usd or buffer.was_drawn_on)
        buffer.free_usd, buffer.was_drawn_on = buffer.free_usd * wants_more, False
        request = BudgetRequest(
            self._holder, owner, buffer.reserved_usd, buffer.free_usd, usd, wants_more
        )
        asked_at = time.monotonic()
        grant = await self._engine.transact(
            partial(renew_budget_lease, request=request, batches=batches)
        )
        buffer.unconfirmed = []
        buffer.free_usd += grant.usd - request.reserved_usd - request.free_usd
        buffer.good_until = asked_at + self._engine.limits.lease_s / 2
        await self._model_stats.record(chain.from_iterable(batches))
        return grant.refusal
