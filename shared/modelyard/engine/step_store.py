"""The engine as an executor sees it: claim steps, keep their leases, and store how they ended."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import TypeGuard

from modelyard.accounting.budgets import Grant
from modelyard.accounting.quotes import Quote
from modelyard.dispatch.base import StepMessage
from modelyard.domain.calls import Attempt
from modelyard.domain.runs import Lease
from modelyard.engine import claims, leases, lifecycle
from modelyard.engine.batcher import WriteBatcher
from modelyard.engine.claims import Claim, ClaimResult
from modelyard.engine.leases import StepCompletion, StepQuote
from modelyard.engine.unit_of_work import Transactions, UnitOfWork, priority_of
from modelyard.engine.workflow import ClaimedCall, NextCall
from modelyard.storage.database import retry_on_outage


class StepStore:
    """Steps in SQL, for the process named `holder`.

    A write for a claimed step takes effect only while its lease holds.
    """

    def __init__(self, transactions: Transactions, holder: str) -> None:
        self._transactions = transactions
        self._holder = holder
        self._is_closed = False
        self._quotes = WriteBatcher(self._reserve_all)

    def close(self) -> None:
        """Stop retrying the writes that the database refuses, so that the process can end."""
        self._is_closed = True

    async def claim(
        self, messages: Sequence[StepMessage], only_for: str | None
    ) -> list[ClaimResult]:
        """Claim some steps of one run, unless it belongs to a user other than `only_for`."""
        priority = priority_of(interactive=messages[0].interactive)
        results = await self._transactions.run(
            lambda unit: claims.claim(unit, messages, self._holder, only_for),
            priority,
            durable=False,
        )
        # A power cut must not hide that the user's own tree may be half edited.
        if edits := [each.lease.token for each in results if _edits_in_place(each)]:
            await self._transactions.run(lambda unit: leases.renew(unit, edits), priority)
        return results

    async def renew(self, tokens: Collection[str]) -> set[str]:
        """Renew these leases, and return those that still hold."""
        return await self._transactions.run(
            lambda unit: leases.renew(unit, tokens), "maintenance", durable=False
        )

    async def reserve(self, lease: Lease, attempts: Sequence[Attempt], quote: Quote) -> Grant:
        """Store the attempts so far, and reserve the next one's cost."""
        reserving = self._quotes.add(lease.run_id, StepQuote(lease, attempts, quote))
        try:
            return await asyncio.shield(reserving)
        except asyncio.CancelledError:
            # Or the step's last write could overtake this one, and leave the reservation behind.
            await asyncio.wait([reserving])
            raise

    async def note_progress(self, lease: Lease, lines: Sequence[str]) -> None:
        await self._transactions.run(
            lambda unit: leases.note_progress(unit, lease, lines), "bulk", durable=False
        )

    async def complete(self, completions: Sequence[StepCompletion]) -> list[bool]:
        """Store how some steps of one run ended. False marks one whose lease was lost."""
        return await self._write(
            completions[0].lease, lambda unit: leases.complete(unit, completions)
        )

    async def defer(self, lease: Lease, attempts: Sequence[Attempt], wait_s: float) -> None:
        """Put a step back in its queue, to go on with the same call after `wait_s`."""
        await self._write(lease, lambda unit: leases.defer(unit, lease, attempts, wait_s))

    async def continue_step(
        self, lease: Lease, attempts: Sequence[Attempt], next_call: NextCall
    ) -> None:
        """Put a step back in its queue with another call to make."""
        await self._write(
            lease, lambda unit: leases.continue_step(unit, lease, attempts, next_call)
        )

    async def close_phase(self, run_id: str, phase_id: str) -> bool:
        """Do the work of a chord's callback. False means that there was nothing to close."""
        return await self._transactions.run(
            lambda unit: lifecycle.close_phase(unit, run_id, phase_id, "callback"), "bulk"
        )

    async def _reserve_all(self, asked: Sequence[StepQuote]) -> list[Grant]:
        durable = not all(each.needs_no_check for each in asked)
        return await self._write(
            asked[0].lease, lambda unit: leases.reserve(unit, asked), durable=durable
        )

    async def _write[T](
        self, lease: Lease, work: Callable[[UnitOfWork], T], *, durable: bool = True
    ) -> T:
        """Write for a lease, and wait out an outage or a full disk: the work has been paid for."""
        priority = priority_of(interactive=lease.interactive)
        return await retry_on_outage(
            lambda: self._transactions.run(work, priority, durable=durable),
            until=lambda: self._is_closed,
        )


def _edits_in_place(result: ClaimResult) -> TypeGuard[Claim]:
    work = result.work if isinstance(result, Claim) else None
    return isinstance(work, ClaimedCall) and work.call.edits_in_place
