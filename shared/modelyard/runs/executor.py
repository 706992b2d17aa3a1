"""Run steps: claim one, take it down its chain, and store what came of it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog

from modelyard.errors import Unavailable
from modelyard.gateway.calls import (
    Answered,
    Attempt,
    Conflicted,
    Deferred,
    HandedBack,
    OverBudget,
    Spent,
    Verdict,
)
from modelyard.gateway.chain import Gateway
from modelyard.gateway.chunks import WorkersRelay
from modelyard.gateway.errand import Errand
from modelyard.gateway.quality import Quality
from modelyard.runs import leases
from modelyard.runs.batches import Batches
from modelyard.runs.books import Books
from modelyard.runs.change import Change, Effects, Ticket
from modelyard.runs.claims import Claim, Settled, claim
from modelyard.runs.engine import Engine, patiently, priority_of
from modelyard.runs.leases import Finish, Lease
from modelyard.runs.model import MOVING, StepResult
from modelyard.runs.sweep import INTERRUPTED_EDIT, mark_host_alive
from modelyard.runs.workflow import Again, Briefing, Ending
from modelyard.storage.volatile import Volatile

T = TypeVar("T")
_Sequel = Ending | Again | Deferred

_LONGEST_ABORT_S = 10.0
_PROGRESS_EVERY_S = 1.0

log = structlog.get_logger()


class Executor:
    def __init__(
        self, engine: Engine, gateway: Gateway, quality: Quality, volatile: Volatile
    ) -> None:
        self._engine = engine
        self._gateway, self._quality, self._volatile = gateway, quality, volatile
        self._walks: dict[str, tuple[Lease, asyncio.Task[_Sequel]]] = {}
        self._only_for = None if gateway.reach.embedded else gateway.reach.owner
        self._accepting = True
        self._executions: set[asyncio.Task[object] | None] = set()
        # A big plan's steps share their transactions, which is most of what a step costs.
        self._claims, self._finishes = Batches(self._claim), Batches(self._finish)
        engine.after_commit.append(self._abort_stopped_runs)

    @property
    def is_behind(self) -> bool:
        return self._claims.is_behind

    async def execute(self, ticket: Ticket) -> Settled | None:
        """How the step is settled, or None if this execution leaves it unsettled."""
        if not self._accepting:
            return None
        self._executions.add(asyncio.current_task())
        # Each execution is a task of its own, so this marks all that is logged for it, and no more.
        structlog.contextvars.bind_contextvars(run=ticket.run_id, step=ticket.step_id)
        try:
            lease = await self._claims.add(ticket.run_id, ticket)
            return await self._work(lease) if isinstance(lease, Lease) else lease
        except Unavailable as error:
            log.warning("step_left_to_sweep", cause=error)
            return None
        finally:
            self._executions.discard(asyncio.current_task())

    async def renew_leases(self) -> None:
        """Also aborts the calls whose leases were withdrawn, by a cancel or by the sweep."""
        tokens = list(self._walks)

        def heartbeat(change: Change) -> set[str]:
            mark_host_alive(change)
            return leases.renew(change, tokens) if tokens else set()

        held = await self._engine.change(heartbeat, "upkeep")
        for token in set(tokens) - held:
            if token in self._walks:
                _abort(self._walks[token][1])

    async def drain(self, grace_s: float) -> None:
        """Take no more steps. Calls that outlast the grace are aborted and their steps put back."""
        self._accepting = False
        give_up_at = time.monotonic() + grace_s
        while self._executions and time.monotonic() < give_up_at + _LONGEST_ABORT_S:
            if time.monotonic() >= give_up_at:
                for _, walk in self._walks.values():
                    _abort(walk)
            await asyncio.wait([task for task in self._executions if task], timeout=0.05)

    async def _work(self, lease: Lease) -> Settled | None:
        log.debug("step_claimed")
        books = Books(self._engine, lease)
        walk = asyncio.create_task(self._take_turn(lease, books))
        # The lease is renewed until the result is stored, however long the database takes.
        self._walks[lease.token] = (lease, walk)
        try:
            while not walk.done():
                await asyncio.wait([walk], timeout=_PROGRESS_EVERY_S)
                await books.flush_progress()
            sequel = _sequel_of(lease, walk, books)
            if isinstance(sequel, Ending):
                return await self._finishes.add(lease.run_id, (lease, books, sequel))
            await self._put_back(lease, books, sequel)
            return None
        finally:
            walk.cancel()
            del self._walks[lease.token]

    async def _take_turn(self, lease: Lease, books: Books) -> _Sequel:
        workflow = self._engine.workflows[lease.kind]
        if isinstance(briefing := workflow.brief(lease.turn), Ending):
            return briefing
        call = briefing.call
        relay = WorkersRelay(call.chat, self._volatile) if call.chat else None
        errand = Errand(call, briefing.prompt, lease.walk, books, lease.urgent, lease.owner, relay)
        if isinstance(outcome := await self._gateway.run(errand), Deferred):
            return outcome
        ending = _ending_of(briefing, outcome)
        if relay:
            ending.result.details = relay.details()
        return workflow.judge(lease.turn, ending, books.latest)

    async def _claim(self, tickets: list[Ticket]) -> list[Claim]:
        take = partial(claim, tickets=tickets, only_for=self._only_for)
        return await self._engine.change(take, priority_of(tickets[0].urgent))

    async def _finish(self, ended: list[tuple[Lease, Books, Ending]]) -> list[Settled | None]:
        finishes = [Finish(lease, books.unbooked, ending) for lease, books, ending in ended]
        news = [each for _, books, ending in ended for each in _news(books, ending.verdict)]
        stored = await self._store(ended[0][0], partial(leases.finish, finishes=finishes), news)
        return [_logged(*each) for each in zip(finishes, stored, strict=True)]

    async def _put_back(self, lease: Lease, books: Books, sequel: Again | Deferred) -> None:
        if isinstance(sequel, Again):
            again = partial(leases.go_again, lease=lease, made=books.unbooked, again=sequel)
            await self._store(lease, again, _news(books, sequel.verdict))
        else:
            defer = partial(leases.defer, lease=lease, made=books.unbooked, wait_s=sequel.wait_s)
            await self._store(lease, defer, books.attempts)

    async def _store(
        self, lease: Lease, work: Callable[[Change], T], news: Sequence[Attempt | Verdict]
    ) -> T:
        storing = patiently(lambda: self._engine.change(work, priority_of(lease.urgent)))
        stored, _ = await asyncio.gather(storing, self._quality.record(news))
        return stored

    def _abort_stopped_runs(self, effects: Effects) -> None:
        for event in effects.events:
            if event.type == "run" and event.status not in MOVING and event.status != "succeeded":
                for lease, walk in self._walks.values():
                    if lease.run_id == event.run_id:
                        _abort(walk)


def _news(books: Books, verdict: Verdict | None) -> list[Attempt | Verdict]:
    return [*books.attempts, verdict] if verdict else [*books.attempts]


def _logged(finish: Finish, stored: bool) -> Settled | None:
    step, status, model = finish.lease.step_id, finish.ending.status, finish.ending.result.model
    log.info("step_settled" if stored else "step_fenced", step=step, status=status, model=model)
    return Settled(status, model) if stored else None


def _abort(walk: asyncio.Task[_Sequel]) -> None:
    """Only once: a second cancel would break off the wait for a CLI's processes to end."""
    if not walk.cancelling():
        walk.cancel()


def _sequel_of(lease: Lease, walk: asyncio.Task[_Sequel], books: Books) -> _Sequel:
    try:
        with suppress(asyncio.CancelledError, Unavailable):
            return walk.result()
    except Exception as bug:
        log.exception("step_crashed")
        error = f"Modelyard failed ({type(bug).__name__}); the worker's log has the details"
        return Ending("failed", StepResult(model=lease.turn.call.model, error=error))
    if lease.turn.call.edits_in_place and books.latest:
        return Ending("failed", StepResult(model=books.latest.model, error=INTERRUPTED_EDIT))
    return Deferred(0)


def _ending_of(
    briefing: Briefing, outcome: Answered | HandedBack | Spent | OverBudget | Conflicted
) -> Ending:
    if isinstance(outcome, Answered):
        answer = StepResult(
            model=outcome.model,
            output=outcome.text,
            cut_short=outcome.cut_short,
            notes=outcome.notes,
            details=outcome.details,
        )
        return Ending("succeeded", answer)
    result = StepResult(model=briefing.call.model, error=outcome.reason)
    if isinstance(outcome, OverBudget):
        return Ending("over_budget", result)
    if isinstance(outcome, Conflicted):
        result.details = outcome.details
        return Ending("conflicted", result)
    result.prompt = briefing.prompt.transcript()
    if isinstance(outcome, Spent):
        return Ending("failed", result)
    result.use_model = outcome.use_model
    return Ending("handed_back", result)
