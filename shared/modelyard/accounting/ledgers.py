"""What a step has spent and done, on its way to the record."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import structlog

from modelyard.accounting.usage_buffer import UsageBuffer
from modelyard.base.errors import Unavailable
from modelyard.base.text import dollars
from modelyard.domain.callers import Caller
from modelyard.domain.calls import Attempt, Deferred, OverBudget
from modelyard.engine import leases
from modelyard.engine.engine import Engine, priority_of
from modelyard.engine.leases import Lease
from modelyard.storage.database import retry_on_outage

_JUST_CLAIMED_S = 0.5
_PROGRESS_LINES = 4
# Not `error`, in which a provider may quote the prompt.
_LOGGED = {"model", "outcome", "latency_ms", "cost_usd"}

log = structlog.get_logger()


class Ledger(Protocol):
    """The books of whoever a call is made for."""

    @property
    def capped(self) -> bool: ...

    async def reserve(self, usd: float) -> OverBudget | Deferred | None:
        """Asked before each attempt, with its largest possible cost. None lets it go ahead."""

    def record(self, attempt: Attempt) -> None: ...

    def note_progress(self, line: str) -> None: ...


class StepLedger:
    """A step's ledger. An attempt is written with whatever the step next has to write."""

    def __init__(self, engine: Engine, lease: Lease) -> None:
        self.capped = lease.capped
        self.unsaved: list[Attempt] = []
        self.attempts: list[Attempt] = []
        self._progress: list[str] = []
        self._has_news = False
        self._engine = engine
        self._lease = lease
        self._claimed_at = time.monotonic()

    @property
    def latest(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    def record(self, attempt: Attempt) -> None:
        log.info("attempt", **attempt.model_dump(include=_LOGGED))
        self.unsaved.append(attempt)
        self.attempts.append(attempt)

    def note_progress(self, line: str) -> None:
        self._progress, self._has_news = [*self._progress, line][-_PROGRESS_LINES:], True

    async def flush_progress(self) -> None:
        if self._has_news:
            self._has_news = False
            note = partial(leases.note_progress, lease=self._lease, lines=self._progress)
            with suppress(Unavailable):
                await self._engine.transact(note, "bulk")

    async def reserve(self, usd: float) -> OverBudget | Deferred | None:
        # Later attempts go to SQL even when free, to learn that the run has not been cancelled.
        just_claimed = time.monotonic() - self._claimed_at < _JUST_CLAIMED_S
        if just_claimed and not usd and not self.unsaved:
            return None
        reserve = partial(leases.reserve, lease=self._lease, attempts=list(self.unsaved), usd=usd)
        refusal = await retry_on_outage(
            lambda: self._engine.transact(reserve, priority_of(self._lease.interactive))
        )
        self.unsaved.clear()
        return refusal


class ChatLedger:
    """One chat's ledger."""

    __slots__ = (
        "_buffer",
        "_caller",
        "_max_cost_usd",
        "_reserved_usd",
        "_usage",
        "attempts",
        "capped",
    )

    def __init__(self, usage: UsageBuffer, caller: Caller, max_cost_usd: float | None) -> None:
        self.capped = caller.monthly_budget_usd is not None or max_cost_usd is not None
        self.attempts: list[Attempt] = []
        self._usage, self._buffer, self._caller = usage, usage.for_user(caller.name), caller
        self._max_cost_usd, self._reserved_usd = max_cost_usd, 0.0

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
            buffer = self._buffer
            if not buffer.take(usd) and (
                refusal := await self._usage.draw(self._caller.name, buffer, usd)
            ):
                return refusal
            self._reserved_usd = usd
        return None

    def record(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        buffer, reserved_usd, self._reserved_usd = self._buffer, self._reserved_usd, 0.0
        buffer.unsaved.append(attempt)
        if reserved_usd:
            buffer.reserved_usd = max(0.0, round(buffer.reserved_usd - reserved_usd, 12))
            buffer.free_usd += reserved_usd - (attempt.cost_usd or 0.0)

    def note_progress(self, line: str) -> None:
        """A chat has nowhere to show it."""


def _cost(attempts: Sequence[Attempt]) -> float:
    return sum(attempt.cost_usd or 0.0 for attempt in attempts)
