"""The engine as an executor sees it: claim steps, keep their leases, and store how they ended."""

from collections.abc import Callable, Collection, Sequence

from modelyard.dispatch.base import StepMessage
from modelyard.domain.calls import Attempt, Deferred, OverBudget
from modelyard.domain.runs import Lease
from modelyard.engine import claims, leases, lifecycle, sweep
from modelyard.engine.claims import ClaimResult
from modelyard.engine.leases import StepCompletion
from modelyard.engine.unit_of_work import Transactions, UnitOfWork, priority_of
from modelyard.engine.workflow import NextCall
from modelyard.storage.database import retry_on_outage


class StepStore:
    """Steps in SQL. A write for a claimed step takes effect only while its lease holds."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    async def claim(
        self, messages: Sequence[StepMessage], only_for: str | None
    ) -> list[ClaimResult]:
        """Claim some steps of one run, unless it belongs to a user other than `only_for`."""
        return await self._transactions.run(
            lambda unit: claims.claim(unit, messages, only_for),
            priority_of(interactive=messages[0].interactive),
        )

    async def heartbeat(self, tokens: Collection[str]) -> set[str]:
        """Mark this executor alive, renew these leases, and return those that still hold."""

        def renew(unit: UnitOfWork) -> set[str]:
            sweep.mark_executor_alive(unit)
            return leases.renew(unit, tokens) if tokens else set()

        return await self._transactions.run(renew, "maintenance")

    async def reserve(
        self, lease: Lease, attempts: Sequence[Attempt], usd: float
    ) -> OverBudget | Deferred | None:
        """Store the attempts so far, and reserve the next one's cost. None lets it go ahead."""
        return await self._write(lease, lambda unit: leases.reserve(unit, lease, attempts, usd))

    async def note_progress(self, lease: Lease, lines: Sequence[str]) -> None:
        await self._transactions.run(lambda unit: leases.note_progress(unit, lease, lines), "bulk")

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

    async def _write[T](self, lease: Lease, work: Callable[[UnitOfWork], T]) -> T:
        """Write for a lease, and wait out a database restart: the work has been paid for."""
        priority = priority_of(interactive=lease.interactive)
        return await retry_on_outage(lambda: self._transactions.run(work, priority))
