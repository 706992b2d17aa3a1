"""Account for chats without a write on their path: each user runs up a tab, settled in batches.

A user with a budget is held to it by an allowance: a share of the budget that SQL has set aside
for this process, and that calls then reserve from in memory.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from modelyard.callers import Caller
from modelyard.gateway.calls import Attempt, Deferred, OverBudget
from modelyard.gateway.quality import Quality
from modelyard.runs import allowances
from modelyard.runs.engine import Engine, patiently
from modelyard.text import dollars

_CROWDED_WAIT_S = 0.05


@dataclass
class _Tab:
    unbooked: list[Attempt] = field(default_factory=list)
    # Batches that SQL has not confirmed. It may have them all the same, so they are kept apart.
    unconfirmed: list[list[Attempt]] = field(default_factory=list)
    # Of the allowance: what calls in flight may yet cost, and what is not spoken for.
    held_usd: float = 0.0
    free_usd: float = 0.0
    good_until: float = 0.0
    was_drawn_on: bool = False
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def covers(self, usd: float) -> bool:
        return usd <= self.free_usd and time.monotonic() <= self.good_until

    def take(self, usd: float) -> bool:
        if not self.covers(usd):
            return False
        self.free_usd, self.held_usd, self.was_drawn_on = (
            self.free_usd - usd,
            self.held_usd + usd,
            True,
        )
        return True


class Tabs:
    def __init__(self, engine: Engine, quality: Quality, holder: str) -> None:
        self._engine, self._quality, self._holder = engine, quality, holder
        self._tabs: dict[str, _Tab] = {}

    def open(self, caller: Caller, max_cost_usd: float | None) -> "Bill":
        if (tab := self._tabs.get(caller.name)) is None:
            tab = self._tabs[caller.name] = _Tab()
        return Bill(self, tab, caller, max_cost_usd)

    async def settle(self) -> None:
        """Book every tab, top up the allowances that are in use, and give the rest back."""
        for owner, tab in list(self._tabs.items()):
            if tab.unbooked or tab.unconfirmed or tab.held_usd or tab.free_usd:
                await self._settle(owner, tab, 0.0)

    async def close(self) -> None:
        for tab in self._tabs.values():
            tab.was_drawn_on = False
        await patiently(self.settle)

    async def draw(self, owner: str, tab: _Tab, usd: float) -> OverBudget | Deferred | None:
        if refusal := await self._settle(owner, tab, usd):
            return OverBudget(refusal)
        return None if tab.take(usd) else Deferred(_CROWDED_WAIT_S)

    async def _settle(self, owner: str, tab: _Tab, usd: float) -> str | None:
        """One at a time, though its caller leaves: the next grant must see what this one books."""
        await tab.turn.acquire()
        if usd and tab.covers(usd):
            tab.turn.release()
            return None
        renewal = asyncio.create_task(self._renew(owner, tab, usd))
        renewal.add_done_callback(lambda _: tab.turn.release())
        return await asyncio.shield(renewal)

    async def _renew(self, owner: str, tab: _Tab, usd: float) -> str | None:
        if tab.unbooked:
            tab.unconfirmed.append(tab.unbooked)
            tab.unbooked = []
        batches = tab.unconfirmed
        # Calls go on drawing while SQL is asked, so what they may draw counts as spoken for.
        wants_more = bool(usd or tab.was_drawn_on)
        tab.free_usd, tab.was_drawn_on = tab.free_usd * wants_more, False
        claim = allowances.Claim(self._holder, owner, tab.held_usd, tab.free_usd, usd, wants_more)
        asked_at = time.monotonic()
        grant = await self._engine.change(partial(allowances.settle, claim=claim, batches=batches))
        tab.unconfirmed = []
        tab.free_usd += grant.usd - claim.held_usd - claim.free_usd
        tab.good_until = asked_at + self._engine.limits.lease_s / 2
        await self._quality.record(chain.from_iterable(batches))
        return grant.refusal


class Bill:
    """One chat's ledger."""

    __slots__ = ("_caller", "_held_usd", "_max_cost_usd", "_tab", "_tabs", "attempts", "capped")

    def __init__(self, tabs: Tabs, tab: _Tab, caller: Caller, max_cost_usd: float | None) -> None:
        self.capped = caller.monthly_budget_usd is not None or max_cost_usd is not None
        self.attempts: list[Attempt] = []
        self._tabs, self._tab, self._caller = tabs, tab, caller
        self._max_cost_usd, self._held_usd = max_cost_usd, 0.0

    @property
    def left_usd(self) -> float | None:
        cap = self._max_cost_usd
        return None if cap is None else max(0.0, cap - _cost(self.attempts))

    async def reserve(self, usd: float) -> OverBudget | Deferred | None:
        if not usd:
            return None
        if (left_usd := self.left_usd) is not None and usd > left_usd:
            return OverBudget(f"the call could cost {dollars(usd)}, which is over its max_cost_usd")
        if self._caller.monthly_budget_usd is not None:
            tab = self._tab
            if not tab.take(usd) and (
                refusal := await self._tabs.draw(self._caller.name, tab, usd)
            ):
                return refusal
            self._held_usd = usd
        return None

    def record(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        tab, held_usd, self._held_usd = self._tab, self._held_usd, 0.0
        tab.unbooked.append(attempt)
        if held_usd:
            tab.held_usd = max(0.0, round(tab.held_usd - held_usd, 12))
            tab.free_usd += held_usd - (attempt.cost_usd or 0.0)

    def note_progress(self, line: str) -> None:
        """A chat has nowhere to show it."""


def _cost(attempts: Sequence[Attempt]) -> float:
    return sum(attempt.cost_usd or 0.0 for attempt in attempts)
