"""Ledgers: where the chain loop reserves each attempt's cost, and records the attempt."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import structlog

from modelyard.accounting.budgets import Budget, Grant
from modelyard.accounting.quotes import Quote
from modelyard.accounting.usage import UsageTotals
from modelyard.accounting.usage_buffer import UsageBuffer
from modelyard.base.errors import Unavailable
from modelyard.domain.callers import Caller
from modelyard.domain.calls import Attempt
from modelyard.domain.runs import Lease

_JUST_CLAIMED_S = 0.5
_PROGRESS_LINES = 4
# Not `error`, in which a provider may quote the prompt.
_LOGGED = {"model", "outcome", "latency_ms", "cost_usd"}

log = structlog.get_logger()


class Ledger(Protocol):
    """The account of whatever a call is made for: a step or a chat."""

    @property
    def capped(self) -> bool:
        """Whether a budget applies."""

    async def reserve(self, quote: Quote) -> Grant:
        """Reserve an attempt's largest possible cost. A budget may lower the quote."""

    def record(self, attempt: Attempt) -> None: ...

    def note_progress(self, line: str) -> None: ...


class StepLedgerStore(Protocol):
    """Where a step's ledger writes."""

    async def reserve(self, lease: Lease, attempts: Sequence[Attempt], quote: Quote) -> Grant: ...

    async def note_progress(self, lease: Lease, lines: Sequence[str]) -> None: ...


class StepLedger:
    """Buffers a step's attempts and progress until its next SQL write."""

    def __init__(self, store: StepLedgerStore, lease: Lease) -> None:
        self.capped = lease.capped
        self.attempts: list[Attempt] = []
        self.unsaved: list[Attempt] = []
        self._store = store
        self._lease = lease
        self._progress: list[str] = []
        self._has_new_progress = False
        self._claimed_at = time.monotonic()

    @property
    def latest(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    async def reserve(self, quote: Quote) -> Grant:
        # Later attempts go to SQL even when free, to learn that the run has not been cancelled.
        just_claimed = time.monotonic() - self._claimed_at < _JUST_CLAIMED_S
        if just_claimed and not quote.usd and not self.unsaved:
            return quote
        granted = await self._store.reserve(self._lease, list(self.unsaved), quote)
        self.unsaved.clear()
        return granted

    def record(self, attempt: Attempt) -> None:
        log.info("attempt", **attempt.model_dump(include=_LOGGED))
        self.unsaved.append(attempt)
        self.attempts.append(attempt)

    def note_progress(self, line: str) -> None:
        self._progress = [*self._progress, line][-_PROGRESS_LINES:]
        self._has_new_progress = True

    async def flush_progress(self) -> None:
        if self._has_new_progress:
            self._has_new_progress = False
            with suppress(Unavailable):
                await self._store.note_progress(self._lease, self._progress)


class ChatLedger:
    """One chat's attempts, which go into its user's buffer."""

    def __init__(self, usage: UsageBuffer, caller: Caller, max_cost_usd: float | None) -> None:
        self._has_monthly_budget = caller.monthly_budget_usd is not None
        self.capped = self._has_monthly_budget or max_cost_usd is not None
        self.attempts: list[Attempt] = []
        self._usage = usage
        self._buffer = usage.for_user(caller.name)
        self._max_cost_usd = max_cost_usd
        self._reserved_usd = 0.0

    @property
    def left_usd(self) -> float | None:
        """What is left of this chat's own cap, if it has one."""
        if self._max_cost_usd is None:
            return None
        return max(0.0, self._max_cost_usd - UsageTotals.of(self.attempts).cost_usd)

    async def reserve(self, quote: Quote) -> Grant:
        if not quote.usd:
            return quote
        if self._max_cost_usd is not None:
            spent_usd = UsageTotals.of(self.attempts).cost_usd
            cap = Budget("this chat's max_cost_usd", "raise it", self._max_cost_usd, spent_usd)
            if refusal := cap.refusal(quote.least_usd):
                return refusal
            quote = quote.lowered_to(cap.left_usd)

        usage = self._usage
        reserve = usage.reserve if self._has_monthly_budget else usage.reserve_without_budget
        granted = await reserve(self._buffer, quote)
        if isinstance(granted, Quote):
            self._reserved_usd = granted.usd
        return granted

    def record(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        self._buffer.record(attempt, self._reserved_usd)
        self._reserved_usd = 0.0

    def note_progress(self, line: str) -> None:
        """Do nothing: a chat has nowhere to show progress."""
