"""What a step has spent and done, on its way to the record."""

import time
from contextlib import suppress
from functools import partial

import structlog

from modelyard.errors import Unavailable
from modelyard.gateway.calls import Attempt, Deferred, OverBudget
from modelyard.runs import leases
from modelyard.runs.engine import Engine, patiently, priority_of
from modelyard.runs.leases import Lease

_JUST_CLAIMED_S = 0.5
_PROGRESS_LINES = 4
# Not `error`, in which a provider may quote the prompt.
_LOGGED = {"model", "outcome", "latency_ms", "cost_usd"}

log = structlog.get_logger()


class Books:
    """A step's ledger. An attempt is written with whatever the step next has to write."""

    def __init__(self, engine: Engine, lease: Lease) -> None:
        self.capped = lease.capped
        self.unbooked: list[Attempt] = []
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
        self.unbooked.append(attempt)
        self.attempts.append(attempt)

    def note_progress(self, line: str) -> None:
        self._progress, self._has_news = [*self._progress, line][-_PROGRESS_LINES:], True

    async def flush_progress(self) -> None:
        if self._has_news:
            self._has_news = False
            note = partial(leases.note_progress, lease=self._lease, lines=self._progress)
            with suppress(Unavailable):
                await self._engine.change(note, "bulk")

    async def reserve(self, usd: float) -> OverBudget | Deferred | None:
        # Later attempts go to SQL even when free, to learn that the run has not been cancelled.
        just_claimed = time.monotonic() - self._claimed_at < _JUST_CLAIMED_S
        if just_claimed and not usd and not self.unbooked:
            return None
        reserve = partial(leases.reserve, lease=self._lease, made=list(self.unbooked), usd=usd)
        refusal = await patiently(
            lambda: self._engine.change(reserve, priority_of(self._lease.urgent))
        )
        self.unbooked.clear()
        return refusal
