"""The executor: it claims steps, runs them under their leases, and stores what came of them."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import structlog

from modelyard.accounting.ledgers import StepLedger
from modelyard.base.errors import Unavailable
from modelyard.dispatch.base import StepMessage
from modelyard.domain.calls import Attempt, AttemptVerdict, Call, Deferred
from modelyard.domain.runs import ACTIVE, Lease, RunEvent, StepResult
from modelyard.engine.batcher import WriteBatcher
from modelyard.engine.claims import Claim, Settled
from modelyard.engine.lapsed import INTERRUPTED_EDIT
from modelyard.engine.leases import StepCompletion
from modelyard.engine.step_store import StepStore
from modelyard.engine.workflow import ClaimedCall, NextCall, StepOutcome
from modelyard.execution.handlers import StepAction, StepHandlers
from modelyard.routing.stats import ModelStatsStore

_LONGEST_ABORT_S = 10.0
_PROGRESS_EVERY_S = 1.0

log = structlog.get_logger()


class _Running(NamedTuple):
    """A step that is being run here, with its lease."""

    lease: Lease
    task: asyncio.Task[StepAction]

    def abort(self) -> None:
        # Only once: a second cancel would break off the wait for a CLI's processes to end.
        if not self.task.cancelling():
            self.task.cancel()


class Executor:
    """Runs the steps that this process is sent. With `only_for`, it takes only that user's."""

    def __init__(
        self,
        store: StepStore,
        handlers: StepHandlers,
        model_stats: ModelStatsStore,
        only_for: str | None,
    ) -> None:
        self._store = store
        self._handlers = handlers
        self._model_stats = model_stats
        self._accepting = True
        # By the token of each one's lease.
        self._running: dict[str, _Running] = {}
        self._executions: set[asyncio.Task[object] | None] = set()
        # A big plan's steps share their transactions, which is most of what a step costs.
        self._claims = WriteBatcher(partial(store.claim, only_for=only_for))
        self._completions = WriteBatcher(self._complete)

    @property
    def is_behind(self) -> bool:
        """Whether messages are waiting here to be claimed."""
        return self._claims.is_behind

    @property
    def tokens(self) -> frozenset[str]:
        """The tokens of the leases whose steps are being run here."""
        return frozenset(self._running)

    def has_steps_of(self, run_id: str) -> bool:
        return any(running.lease.run_id == run_id for running in self._running.values())

    async def execute(self, message: StepMessage) -> Settled | None:
        """Run a message's step. None means that this execution leaves it unsettled."""
        if not self._accepting:
            return None
        self._executions.add(asyncio.current_task())
        # Each execution is a task of its own, so this marks all that is logged for it, and no more.
        structlog.contextvars.bind_contextvars(run=message.run_id, step=message.step_id)
        try:
            match await self._claims.add(message.run_id, message):
                case Claim() as claim:
                    return await self._run(claim)
                case Settled() as settled:
                    return settled
                case _:
                    return None
        except Unavailable as error:
            log.warning("step_left_to_sweep", cause=error)
            return None
        finally:
            self._executions.discard(asyncio.current_task())

    async def close_phase(self, run_id: str, phase_id: str) -> bool:
        return await self._store.close_phase(run_id, phase_id)

    async def renew_leases(self) -> None:
        """Renew this worker's leases, and abort the steps whose lease is lost."""
        if not (tokens := self.tokens):
            return
        for token in tokens - await self._store.renew(tokens):
            if running := self._running.get(token):
                running.abort()

    def abort_stopped_runs(self, events: Sequence[RunEvent]) -> None:
        """Abort the steps of runs that this process stopped, without waiting for a heartbeat."""
        for event in events:
            if event.type == "run" and event.status not in (*ACTIVE, "succeeded"):
                for running in self._running.values():
                    if running.lease.run_id == event.run_id:
                        running.abort()

    async def drain(self, grace_s: float) -> None:
        """Take no more steps. Calls that outlast the grace are aborted and their steps put back."""
        self._accepting = False
        give_up_at = time.monotonic() + grace_s
        while self._executions and time.monotonic() < give_up_at + _LONGEST_ABORT_S:
            if time.monotonic() >= give_up_at:
                for running in self._running.values():
                    running.abort()
            await asyncio.wait([task for task in self._executions if task], timeout=0.05)
        self._store.close()

    async def _run(self, claim: Claim) -> Settled | None:
        log.debug("step_claimed")
        lease = claim.lease
        ledger = StepLedger(self._store, lease)
        task = asyncio.create_task(self._handlers.run(claim, ledger))
        # The lease is renewed until the result is stored, however long the database takes.
        self._running[lease.token] = _Running(lease, task)
        try:
            while not task.done():
                await asyncio.wait([task], timeout=_PROGRESS_EVERY_S)
                await ledger.flush_progress()
            action = _action_after(task, claim, ledger)
            if isinstance(action, StepOutcome):
                return await self._completions.add(lease.run_id, (lease, ledger, action))
            await self._requeue(lease, ledger, action)
            return None
        finally:
            task.cancel()
            del self._running[lease.token]

    async def _complete(
        self, ended: list[tuple[Lease, StepLedger, StepOutcome]]
    ) -> list[Settled | None]:
        completions = [
            StepCompletion(lease, ledger.unsaved, outcome) for lease, ledger, outcome in ended
        ]
        samples = [*_samples(ledger, outcome.verdict) for _, ledger, outcome in ended]
        stored, _ = await asyncio.gather(
            self._store.complete(completions), self._model_stats.record(samples)
        )
        return [
            _logged(completion, is_stored=is_stored)
            for completion, is_stored in zip(completions, stored, strict=True)
        ]

    async def _requeue(self, lease: Lease, ledger: StepLedger, action: NextCall | Deferred) -> None:
        if isinstance(action, NextCall):
            storing = self._store.continue_step(lease, ledger.unsaved, action)
            samples = _samples(ledger, action.verdict)
        else:
            storing = self._store.defer(lease, ledger.unsaved, action.wait_s)
            samples = _samples(ledger, None)
        await asyncio.gather(storing, self._model_stats.record(samples))


def _action_after(task: asyncio.Task[StepAction], claim: Claim, ledger: StepLedger) -> StepAction:
    """What becomes of a step whose handler has returned, crashed or been aborted."""
    work = claim.work.call if isinstance(claim.work, ClaimedCall) else claim.work
    try:
        with suppress(asyncio.CancelledError, Unavailable):
            return task.result()
    except Exception as bug:
        log.exception("step_crashed")
        error = f"Modelyard failed ({type(bug).__name__}); the worker's log has the details"
        return StepOutcome("failed", StepResult(model=work.model, error=error))
    if isinstance(work, Call) and work.edits_in_place and ledger.latest:
        return StepOutcome("failed", StepResult(model=ledger.latest.model, error=INTERRUPTED_EDIT))
    return Deferred(0)


def _samples(ledger: StepLedger, verdict: AttemptVerdict | None) -> list[Attempt | AttemptVerdict]:
    return [*ledger.attempts, verdict] if verdict else [*ledger.attempts]


def _logged(completion: StepCompletion, *, is_stored: bool) -> Settled | None:
    status, model = completion.outcome.status, completion.outcome.result.model
    event = "step_settled" if is_stored else "step_fenced"
    log.info(event, step=completion.lease.step_id, status=status, model=model)
    return Settled(status, model) if is_stored else None
