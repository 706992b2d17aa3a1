"""Buffer chats' attempts in memory and store them in batches, so that a chat waits for no write.

Each user's chats reserve their cost in memory, from a budget lease: a sum that SQL has set aside
for this process. It follows the user's recent demand, since it is booked if the process is lost.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from modelyard.accounting.budget_leases import BudgetRequest, renew_budget_lease
from modelyard.accounting.budgets import Grant
from modelyard.accounting.quotes import Quote
from modelyard.base.errors import Unavailable
from modelyard.domain.calls import Attempt, Deferred, OverBudget
from modelyard.routing.stats import ModelStatsStore
from modelyard.storage.database import Database, retry_on_outage

_FULLY_RESERVED_WAIT_S = 0.05
# For a user with no budget: how long a chat waits for SQL, and how long others then go without it.
_LONGEST_WAIT_S = 1.0
_WITHOUT_SQL_S = 10.0


@dataclass
class UserBuffer:
    """One user's unsaved attempts, and this process's share of their budget."""

    owner: str
    model: str = ""
    unsaved: list[Attempt] = field(default_factory=list)
    # Batches that SQL has not confirmed. It may have them all the same, so they are kept apart.
    unconfirmed: list[list[Attempt]] = field(default_factory=list)
    # Of the share: what calls in flight may yet cost, and the rest.
    reserved_usd: float = 0.0
    free_usd: float = 0.0
    good_until: float = 0.0
    # The demand since the last regular flush: the most that was reserved at once, and the spend.
    peak_usd: float = 0.0
    spent_usd: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def covers(self, quote: Quote) -> bool:
        return quote.usd <= self.free_usd + 1e-12 and time.monotonic() <= self.good_until

    def reserve(self, quote: Quote) -> Quote:
        self.free_usd -= quote.usd
        self.reserved_usd += quote.usd
        self.peak_usd = max(self.peak_usd, self.reserved_usd)
        return quote

    def record(self, attempt: Attempt, reserved_usd: float) -> None:
        """Add an attempt, and give back what it reserved but did not cost."""
        self.unsaved.append(attempt)
        if reserved_usd:
            self.reserved_usd = max(0.0, round(self.reserved_usd - reserved_usd, 12))
            self.free_usd += reserved_usd - (attempt.cost_usd or 0.0)
            self.spent_usd += attempt.cost_usd or 0.0

    def take_spare_usd(self, *, is_short: bool) -> float:
        """What the next chats may need. It doubles while the share keeps running short."""
        if is_short:
            return max(self.free_usd, self.reserved_usd + 2 * self.spent_usd)
        demand_usd = max(0.0, self.peak_usd - self.reserved_usd) + 2 * self.spent_usd
        spare_usd = demand_usd if self.peak_usd else 0.0
        self.peak_usd = self.spent_usd = 0.0
        return spare_usd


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
        self._avoids_sql_until = 0.0

    def for_user(self, name: str) -> UserBuffer:
        if (buffer := self._buffers.get(name)) is None:
            buffer = self._buffers[name] = UserBuffer(name)
        return buffer

    async def reserve(self, buffer: UserBuffer, quote: Quote) -> Grant:
        """Reserve from the user's share, and ask SQL for a larger one if it is too small."""
        buffer.model = quote.model
        while not buffer.covers(quote):
            answer = await self._flush_user(buffer, quote)
            if not isinstance(answer, Quote):
                return answer or Deferred(_FULLY_RESERVED_WAIT_S)
            if buffer.covers(answer):  # unless another chat has taken it meanwhile
                return buffer.reserve(answer)
        return buffer.reserve(quote)

    async def reserve_without_budget(self, buffer: UserBuffer, quote: Quote) -> Grant:
        """Reserve for a user who has no budget, and whose chats an outage of SQL must not stop."""
        buffer.model = quote.model
        if not buffer.covers(quote) and time.monotonic() >= self._avoids_sql_until:
            with suppress(TimeoutError, Unavailable):
                async with asyncio.timeout(_LONGEST_WAIT_S):
                    return await self.reserve(buffer, quote)
            self._avoids_sql_until = time.monotonic() + _WITHOUT_SQL_S
        return buffer.reserve(quote)

    async def flush(self) -> None:
        """Store every buffer, renew the shares that are in use, and give the rest back."""
        for buffer in list(self._buffers.values()):
            if buffer.unsaved or buffer.unconfirmed or buffer.reserved_usd or buffer.free_usd:
                await self._flush_user(buffer, None)

    async def aclose(self) -> None:
        for buffer in self._buffers.values():
            buffer.peak_usd = 0.0
        await retry_on_outage(self.flush)

    async def _flush_user(
        self, buffer: UserBuffer, wanted: Quote | None
    ) -> Quote | OverBudget | None:
        """Flush one buffer, and return the answer for the `wanted` call: None says to wait.

        Flushes take turns even if their caller leaves: a grant must see what the last one stored.
        """
        await buffer.lock.acquire()
        if wanted and buffer.covers(wanted):
            buffer.lock.release()
            return wanted
        renewal = asyncio.create_task(self._renew(buffer, wanted))
        renewal.add_done_callback(lambda _: buffer.lock.release())
        return await asyncio.shield(renewal)

    async def _renew(self, buffer: UserBuffer, wanted: Quote | None) -> Quote | OverBudget | None:
        if buffer.unsaved:
            buffer.unconfirmed.append(buffer.unsaved)
            buffer.unsaved = []
        batches = buffer.unconfirmed

        # Calls go on reserving while SQL is asked, so what is given back is given up now.
        spare_usd = buffer.take_spare_usd(is_short=wanted is not None)
        buffer.free_usd = min(buffer.free_usd, spare_usd)
        request = BudgetRequest(
            holder=self._holder,
            owner=buffer.owner,
            model=buffer.model,
            reserved_usd=buffer.reserved_usd,
            free_usd=buffer.free_usd,
            spare_usd=spare_usd,
            wanted=wanted,
            lease_s=self._lease_s,
        )

        asked_at = time.monotonic()
        grant = await self._database.write(lambda sql: renew_budget_lease(sql, request, batches))
        buffer.unconfirmed = []
        buffer.free_usd += grant.usd - request.reserved_usd - request.free_usd
        buffer.good_until = asked_at + self._lease_s / 2
        await self._model_stats.record([*batch for batch in batches])
        return grant.answer
