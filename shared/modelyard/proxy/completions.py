"""Take a chat down its chain: in this process as far as it can, and on a worker from there."""

import asyncio
import time
from itertools import takewhile
from typing import Any, NamedTuple

from modelyard.accounting.ledgers import ChatLedger
from modelyard.accounting.prices import is_free
from modelyard.accounting.usage_buffer import UsageBuffer
from modelyard.base.errors import BudgetExceeded
from modelyard.domain.callers import Caller
from modelyard.domain.calls import Answered, Call, CallOutcome, ChainCursor, Deferred, OverBudget
from modelyard.domain.messages import Prompt
from modelyard.domain.runs import SubmitOptions
from modelyard.gateway.chain import Gateway
from modelyard.gateway.context import CallContext
from modelyard.providers.passthrough import Passthrough, StreamSink
from modelyard.proxy.errors import CompletionFailed, WorkerAbandoned
from modelyard.proxy.request import AUTO, ChatRequest
from modelyard.proxy.routing import RoutedCall, route_chat
from modelyard.proxy.surcharges import refuse_surcharges
from modelyard.proxy.worker_proxy import WorkerProxy
from modelyard.routing.router import Router

_NO_PROMPT = Prompt("")
_MOST_CACHED_ROUTES = 1000


class Reply(NamedTuple):
    """A chat's reply, and the rung that gave it. `body` is empty if the reply was streamed."""

    rung: str
    body: bytes


class Completions:
    """Routes and serves the chats of one front-end."""

    def __init__(
        self, router: Router, gateway: Gateway, usage: UsageBuffer, worker_proxy: WorkerProxy
    ) -> None:
        self._router = router
        self._gateway = gateway
        self._usage = usage
        self._worker_proxy = worker_proxy
        self._attempt_s = router.catalog.timeouts.attempt_s
        self._routes: dict[tuple[Any, ...], RoutedCall] = {}

    async def forget_routes(self) -> None:
        """Drop the cached routes, because local models come and go."""
        self._routes.clear()

    async def route(self, caller: Caller, request: ChatRequest) -> RoutedCall:
        key = (caller.name, request.model, request.effort, request.local_only, request.needs)
        if (routed := self._routes.get(key)) is None:
            conditions = await self._gateway.registry.routing_conditions(
                caller.name, local_only=request.local_only, unattended=True, effort=request.effort
            )
            routed = route_chat(self._router, request, conditions)
            if request.model != AUTO and len(self._routes) < _MOST_CACHED_ROUTES:
                self._routes[key] = routed
        return routed

    async def complete(
        self, caller: Caller, request: ChatRequest, call: Call, sink: StreamSink | None
    ) -> Reply:
        """Serve a routed chat. With a `sink`, its reply is streamed there."""
        ledger = ChatLedger(self._usage, caller, request.max_cost_usd)
        passthrough = Passthrough(request.body, request.size, sink)
        if ledger.capped:
            refuse_surcharges(self._router.catalog, call.chain, request.body)
        if request.max_tokens:
            call = call.model_copy(
                update={"max_tokens": request.max_tokens, "limit_is_fixed": True}
            )

        context = CallContext(
            call=call,
            prompt=_NO_PROMPT,
            cursor=ChainCursor(rungs=call.chain),
            ledger=ledger,
            interactive=True,
            owner=caller.name,
            passthrough=passthrough,
        )
        while isinstance(outcome := await self._in_this_process(context, ledger), Deferred):
            if reply := await self._on_a_worker(context, passthrough, ledger):
                return reply

        if isinstance(outcome, Answered):
            return Reply(outcome.model, passthrough.reply)
        if isinstance(outcome, OverBudget):
            raise BudgetExceeded(outcome.reason)
        raise CompletionFailed(outcome.reason or "no model may take this request", ledger.attempts)

    async def _in_this_process(self, context: CallContext, ledger: ChatLedger) -> CallOutcome:
        """Run the chain here, and wait out limits. It defers only for a rung served elsewhere."""
        waiting_for = None
        give_up_at = 0.0
        while isinstance(end := await self._gateway.run(context), Deferred) and not end.elsewhere:
            if (rung := context.cursor.rungs[0]) != waiting_for:
                waiting_for = rung
                give_up_at = time.monotonic() + self._attempt_s
            if time.monotonic() + end.wait_s > give_up_at:
                raise CompletionFailed(
                    "its provider stayed at its limit", ledger.attempts, "rate_limited"
                )
            await asyncio.sleep(end.wait_s)
        return end

    async def _on_a_worker(
        self, context: CallContext, passthrough: Passthrough, ledger: ChatLedger
    ) -> Reply | None:
        """Send workers the chain up to the next rung that is served here.

        None means that they gave no answer, and that the chain goes on here.
        """
        cursor = context.cursor
        me = self._gateway.pool.info
        first, *rest = cursor.rungs
        theirs = [first, *takewhile(lambda rung: not me.serves(rung, context.requirements), rest)]
        goes_on_here = theirs != cursor.rungs
        call = context.call.model_copy(
            update={"chain": theirs, "has_rungs_elsewhere": goes_on_here}
        )
        options = SubmitOptions(
            context.owner, max_cost_usd=ledger.left_usd, deadline_s=self._attempt_s * len(theirs)
        )

        try:
            rung, body = await self._worker_proxy.serve(call, passthrough, options, ledger.attempts)
            return Reply(rung, body)
        except (CompletionFailed, BudgetExceeded) as failure:
            may_have_used_its_cap = (
                isinstance(failure, WorkerAbandoned)
                and options.max_cost_usd is not None
                and not all(is_free(self._router.catalog, rung) for rung in theirs)
            )
            if passthrough.has_begun or not goes_on_here or may_have_used_its_cap:
                raise
            cursor.met_a_failure = True
            for _ in theirs:
                cursor.skip(str(failure))
            return None
