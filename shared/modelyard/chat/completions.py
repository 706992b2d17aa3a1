"""Take a chat down its chain: in this process as far as it can, and on a worker from there."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import takewhile
from typing import Any, NamedTuple

from modelyard.callers import Caller
from modelyard.chat.by_worker import ByWorker
from modelyard.chat.choosing import Choice, choose
from modelyard.chat.failure import Unanswered
from modelyard.chat.request import AUTO, ChatRequest
from modelyard.chat.tabs import Bill, Tabs
from modelyard.errors import BudgetExceeded, InvalidRequest
from modelyard.gateway.calls import Answered, Call, Deferred, Outcome, OverBudget, Walk
from modelyard.gateway.chain import Gateway
from modelyard.gateway.errand import Errand
from modelyard.providers.messages import Prompt
from modelyard.providers.relay import Relay, Sink
from modelyard.runs.model import Terms
from modelyard.workflows.router import Conditions, Router

_NO_PROMPT = Prompt("")
_REMEMBERED_CHOICES = 1000


class Reply(NamedTuple):
    """`body` is empty if the reply was streamed."""

    rung: str
    body: bytes


class Completions:
    def __init__(
        self,
        router: Router,
        conditions: Callable[..., Awaitable[Conditions]],
        gateway: Gateway,
        tabs: Tabs,
        by_worker: ByWorker,
    ) -> None:
        self.tabs = tabs
        self._router, self._conditions = router, conditions
        self._gateway, self._by_worker = gateway, by_worker
        self._attempt_s = router.catalog.timeouts.attempt_s
        self._choices: dict[tuple[Any, ...], Choice] = {}

    async def keep_up(self) -> None:
        self._choices.clear()  # local models come and go
        await self.tabs.settle()

    async def choose(self, caller: Caller, request: ChatRequest) -> Choice:
        key = (caller.name, request.model, request.effort, request.local_only, request.needs)
        if (choice := self._choices.get(key)) is None:
            conditions = await self._conditions(
                request.local_only, True, request.effort, caller=caller
            )
            choice = choose(self._router, request, conditions)
            if request.model != AUTO and len(self._choices) < _REMEMBERED_CHOICES:
                self._choices[key] = choice
        return choice

    async def complete(
        self, caller: Caller, request: ChatRequest, call: Call, sink: Sink | None
    ) -> Reply:
        bill, relay = self.tabs.open(caller, request.max_cost_usd), Relay(request.body, sink)
        if bill.capped and request.body.get("models"):
            raise InvalidRequest(
                "models lets the provider pick another model, whose price no budget could be held "
                "to; drop it",
                param="models",
            )
        if bill.capped or request.effort:
            call = self._with_token_limit(request, call)
        errand = Errand(call, _NO_PROMPT, Walk(rungs=call.chain), bill, True, caller.name, relay)
        while isinstance(outcome := await self._in_this_process(errand, bill), Deferred):
            if reply := await self._on_a_worker(errand, relay, bill):
                return reply
        if isinstance(outcome, Answered):
            return Reply(outcome.model, relay.reply)
        if isinstance(outcome, OverBudget):
            raise BudgetExceeded(outcome.reason)
        raise Unanswered(outcome.reason or "no model may take this request", bill.attempts)

    def _with_token_limit(self, request: ChatRequest, call: Call) -> Call:
        """An effort asks for a limit, and a budget cannot be held without one."""
        if (limit := request.max_tokens) is None:
            limit = self._router.catalog.level(request.effort or "xhigh").max_tokens
            request.body.pop("max_completion_tokens", None)
            request.body["max_tokens"] = limit
        return call.model_copy(update={"max_tokens": limit * (request.body.get("n") or 1)})

    async def _in_this_process(self, errand: Errand, bill: Bill) -> Outcome:
        """Waits out each rung's limits, so it is only deferred for a rung that a worker serves."""
        waiting_for, give_up_at = None, 0.0
        while isinstance(end := await self._gateway.run(errand), Deferred) and not end.elsewhere:
            if (rung := errand.walk.rungs[0]) != waiting_for:
                waiting_for, give_up_at = rung, time.monotonic() + self._attempt_s
            if time.monotonic() + end.wait_s > give_up_at:
                raise Unanswered("its provider stayed at its limit", bill.attempts, "rate_limited")
            await asyncio.sleep(end.wait_s)
        return end

    async def _on_a_worker(self, errand: Errand, relay: Relay, bill: Bill) -> Reply | None:
        """Workers get the chain up to the next rung that is served here. None is "go on there"."""
        walk, me = errand.walk, self._gateway.reach.advert
        first, *rest = walk.rungs
        theirs = [first, *takewhile(lambda rung: not me.serves(rung, errand.need), rest)]
        call = errand.call.model_copy(update={"chain": theirs})
        terms = Terms(errand.owner, bill.left_usd, self._attempt_s * len(theirs))
        try:
            return Reply(*await self._by_worker.serve(call, relay, terms, bill.attempts))
        except (Unanswered, BudgetExceeded) as failure:
            if relay.has_begun or theirs == walk.rungs:
                raise
            walk.met_a_failure = True
            for _ in theirs:
                walk.pass_over(str(failure))
            return None
