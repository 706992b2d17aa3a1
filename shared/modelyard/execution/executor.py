"""Run steps: claim one, take it down its chain, and store what came of it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog

from modelyard.accounting.ledgers import StepLedger
from modelyard.base.errors import Unavailable
from modelyard.dispatch.base import Outbox, StepMessage
from modelyard.domain.calls import (
    Answered,
    Attempt,
    AttemptVerdict,
    ChainExhausted,
    Conflicted,
    Deferred,
    HandedBack,
    OverBudget,
)
from modelyard.domain.runs import ACTIVE, StepResult
from modelyard.engine import leases
from modelyard.engine.batcher import WriteBatcher
from modelyard.engine.claims import ClaimResult, Settled, claim
from modelyard.engine.engine import Engine, priority_of
from modelyard.engine.leases import Lease, StepCompletion
from modelyard.engine.sweep import INTERRUPTED_EDIT, mark_executor_alive
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import NextCall, PreparedCall, StepOutcome
from modelyard.gateway.chain import Gateway
from modelyard.gateway.context import CallContext
from modelyard.gateway.streams import StreamPublisher
from modelyard.routing.stats import ModelStatsStore
from modelyard.storage.database import retry_on_outage
from modelyard.storage.redis import RedisStore

T = TypeVar("T")
_Sequel = StepOutcome | NextCall | Deferred

_LONGEST_ABORT_S = 10.0
_PROGRESS_EVERY_S = 1.0

log = structlog.get_logger()


class Executor:
    def __init__(
        self, engine: Engine, gateway: Gateway, quality: ModelStatsStore, redis: RedisStore
    ) -> None:
        self._engine = engine
        self._gateway, self._quality, self._redis = gateway, quality, redis
        self._walks: dict[str, tuple[Lease, asyncio.Task[_Sequel]]] = {}
        self._only_for = None if gateway.pool.embedded else gateway.pool.owner
        self._accepting = True
        self._executions: set[asyncio.Task[object] | None] = set()
        # A big plan's steps share their transactions, which is most of what a step costs.
        self._claims, self._finishes = WriteBatcher(self._claim), WriteBatcher(self._finish)
        engine.after_commit.append(self._abort_stopped_runs)

    @property
    def is_behind(self) -> bool:
        return self._claims.is_behind

    async def execute(self, message: StepMessage) -> Settled | None:
        """How the step is settled, or None if this execution leaves it unsettled."""
        if not self._accepting:
            return None
        self._executions.add(asyncio.current_task())
        # Each execution is a task of its own, so this marks all that is logged for it, and no more.
        structlog.contextvars.bind_contextvars(run=message.run_id, step=message.step_id)
        try:
            lease = await self._claims.add(message.run_id, message)
            return await self._work(lease) if isinstance(lease, Lease) else lease
        except Unavailable as error:
            log.warning("step_left_to_sweep", cause=error)
            return None
        finally:
            self._executions.discard(asyncio.current_task())

    async def renew_leases(self) -> None:
        """Also aborts the calls whose leases were withdrawn, by a cancel or by the sweep."""
        tokens = list(self._walks)

        def heartbeat(change: UnitOfWork) -> set[str]:
            mark_executor_alive(change)
            return leases.renew(change, tokens) if tokens else set()

        held = await self._engine.transact(heartbeat, "maintenance")
        for token in set(tokens) - held:
            if token in self._walks:
                _abort(self._walks[token][1])

    async def drain(self, grace_s: float) -> None:
        """Take no more steps. Calls that outlast the grace are aborted and their steps put back."""
        self._accepting = False
        give_up_at = time.monotonic() + grace_s
        while self._executions and time.monotonic() < give_up_at + _LONGEST_ABORT_S:
            if time.monotonic() >= give_up_at:
                for _, cursor in self._walks.values():
                    _abort(cursor)
            await asyncio.wait([task for task in self._executions if task], timeout=0.05)

    async def _work(self, lease: Lease) -> Settled | None:
        log.debug("step_claimed")
        ledger = StepLedger(self._engine, lease)
        cursor = asyncio.create_task(self._take_turn(lease, ledger))
        # The lease is renewed until the result is stored, however long the database takes.
        self._walks[lease.token] = (lease, cursor)
        try:
            while not cursor.done():
                await asyncio.wait([cursor], timeout=_PROGRESS_EVERY_S)
                await ledger.flush_progress()
            sequel = _sequel_of(lease, cursor, ledger)
            if isinstance(sequel, StepOutcome):
                return await self._finishes.add(lease.run_id, (lease, ledger, sequel))
            await self._put_back(lease, ledger, sequel)
            return None
        finally:
            cursor.cancel()
            del self._walks[lease.token]

    async def _take_turn(self, lease: Lease, ledger: StepLedger) -> _Sequel:
        workflow = self._engine.workflows[lease.kind]
        if isinstance(prepared := workflow.prepare(lease.claimed), StepOutcome):
            return prepared
        call = prepared.call
        passthrough = StreamPublisher(call.chat, self._redis) if call.chat else None
        context = CallContext(
            call, prepared.prompt, lease.cursor, ledger, lease.interactive, lease.owner, passthrough
        )
        if isinstance(ended := await self._gateway.run(context), Deferred):
            return ended
        outcome = _ending_of(prepared, ended)
        if passthrough:
            outcome.result.details = passthrough.details()
        return workflow.on_result(lease.claimed, outcome, ledger.latest)

    async def _claim(self, messages: list[StepMessage]) -> list[ClaimResult]:
        take = partial(claim, messages=messages, only_for=self._only_for)
        return await self._engine.transact(take, priority_of(messages[0].interactive))

    async def _finish(
        self, ended: list[tuple[Lease, StepLedger, StepOutcome]]
    ) -> list[Settled | None]:
        finishes = [
            StepCompletion(lease, ledger.unsaved, outcome) for lease, ledger, outcome in ended
        ]
        news = [each for _, ledger, outcome in ended for each in _news(ledger, outcome.verdict)]
        stored = await self._store(ended[0][0], partial(leases.complete, finishes=finishes), news)
        return [_logged(*each) for each in zip(finishes, stored, strict=True)]

    async def _put_back(
        self, lease: Lease, ledger: StepLedger, sequel: NextCall | Deferred
    ) -> None:
        if isinstance(sequel, NextCall):
            again = partial(
                leases.continue_step, lease=lease, attempts=ledger.unsaved, next_call=sequel
            )
            await self._store(lease, again, _news(ledger, sequel.verdict))
        else:
            defer = partial(
                leases.defer, lease=lease, attempts=ledger.unsaved, wait_s=sequel.wait_s
            )
            await self._store(lease, defer, ledger.attempts)

    async def _store(
        self,
        lease: Lease,
        work: Callable[[UnitOfWork], T],
        news: Sequence[Attempt | AttemptVerdict],
    ) -> T:
        storing = retry_on_outage(
            lambda: self._engine.transact(work, priority_of(lease.interactive))
        )
        stored, _ = await asyncio.gather(storing, self._quality.record(news))
        return stored

    def _abort_stopped_runs(self, outbox: Outbox) -> None:
        for event in outbox.events:
            if event.type == "run" and event.status not in ACTIVE and event.status != "succeeded":
                for lease, cursor in self._walks.values():
                    if lease.run_id == event.run_id:
                        _abort(cursor)


def _news(ledger: StepLedger, verdict: AttemptVerdict | None) -> list[Attempt | AttemptVerdict]:
    return [*ledger.attempts, verdict] if verdict else [*ledger.attempts]


def _logged(finish: StepCompletion, stored: bool) -> Settled | None:
    step, status, model = finish.lease.step_id, finish.outcome.status, finish.outcome.result.model
    log.info("step_settled" if stored else "step_fenced", step=step, status=status, model=model)
    return Settled(status, model) if stored else None


def _abort(cursor: asyncio.Task[_Sequel]) -> None:
    """Only once: a second cancel would break off the wait for a CLI's processes to end."""
    if not cursor.cancelling():
        cursor.cancel()


def _sequel_of(lease: Lease, cursor: asyncio.Task[_Sequel], ledger: StepLedger) -> _Sequel:
    try:
        with suppress(asyncio.CancelledError, Unavailable):
            return cursor.result()
    except Exception as bug:
        log.exception("step_crashed")
        error = f"Modelyard failed ({type(bug).__name__}); the worker's log has the details"
        return StepOutcome("failed", StepResult(model=lease.claimed.call.model, error=error))
    if lease.claimed.call.edits_in_place and ledger.latest:
        return StepOutcome("failed", StepResult(model=ledger.latest.model, error=INTERRUPTED_EDIT))
    return Deferred(0)


def _ending_of(
    prepared: PreparedCall,
    outcome: Answered | HandedBack | ChainExhausted | OverBudget | Conflicted,
) -> StepOutcome:
    if isinstance(outcome, Answered):
        answer = StepResult(
            model=outcome.model,
            output=outcome.text,
            cut_short=outcome.cut_short,
            notes=outcome.notes,
            details=outcome.details,
        )
        return StepOutcome("succeeded", answer)
    result = StepResult(model=prepared.call.model, error=outcome.reason)
    if isinstance(outcome, OverBudget):
        return StepOutcome("over_budget", result)
    if isinstance(outcome, Conflicted):
        result.details = outcome.details
        return StepOutcome("conflicted", result)
    result.prompt = prepared.prompt.transcript()
    if isinstance(outcome, ChainExhausted):
        return StepOutcome("failed", result)
    result.use_model = outcome.use_model
    return StepOutcome("handed_back", result)
