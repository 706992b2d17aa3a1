"""The chain loop: try each rung in turn, and move on only for a declared failure."""

import asyncio
import itertools
import random
import secrets
import time
from dataclasses import dataclass, field

from modelyard.accounting.quotes import Quote
from modelyard.catalog.schema import Catalog
from modelyard.domain.calls import (
    Answered,
    Call,
    CallOutcome,
    ChainExhausted,
    Conflicted,
    Deferred,
    HandedBack,
    OverBudget,
)
from modelyard.domain.messages import Completion
from modelyard.domain.repos import MergeConflict
from modelyard.domain.rungs import CALLER, LOCAL, Rung
from modelyard.gateway.adjustments import adjust, adjusted_request
from modelyard.gateway.admission import AdmissionControl, Health, Permit, health_after
from modelyard.gateway.attempt import make_attempt
from modelyard.gateway.context import AdapterPool, AttemptRequest, CallContext
from modelyard.gateway.token_limits import quote_for, raise_limit
from modelyard.providers import failures
from modelyard.providers.failures import ProviderFailure
from modelyard.providers.self_hosting import why_hosted
from modelyard.workers.placement import find_elsewhere
from modelyard.workers.registry import Unserved, WorkerRegistry

# A shorter wait is spent in place; a longer one goes back to a queue and frees its worker slot.
_LONGEST_WAIT_IN_PLACE_S = 1.0
_POLL_S = 0.05
_LONGEST_BACKOFF_S = 5.0
# How many of those waits for a free slot somebody sits through before the other rungs are tried.
_WAITS_FOR_A_SLOT = 10
# Callers can make up model ids without end.
_MOST_RENAMED = 1000

# An attempt's id is a prefix and a count, because a random one would cost a call to the kernel.
_ATTEMPT_ID_PREFIX = secrets.token_hex(10)
_ATTEMPT_COUNTER = itertools.count()


class _NextRung(Exception):
    """Raised to move on to the next rung. The message says why."""


class _Postponed(Exception):
    """Raised once a busy rung has been moved behind the others."""


@dataclass(frozen=True)
class Gateway:
    """Takes a call down its chain, with admission, budgets, retries and fallback."""

    catalog: Catalog
    pool: AdapterPool
    registry: WorkerRegistry
    admission: AdmissionControl
    # The models that have answered once their token limit was sent under its other name.
    _renamed_limits: set[Rung] = field(default_factory=set)

    async def run(self, context: CallContext) -> CallOutcome:
        """Try the rungs from the context's cursor on, until the call ends or is deferred."""
        cursor = context.cursor
        while cursor.rungs and cursor.rungs[0].provider != CALLER:
            try:
                return await self._try_rung(context, cursor.rungs[0])
            except _Postponed:
                pass
            except _NextRung as reason:
                if cursor.cut_short:  # the answer that ran out is better than none
                    return cursor.cut_short
                cursor.skip(str(reason))
            except MergeConflict as conflict:
                return Conflicted(str(conflict), conflict.facts)

        reasons = "; ".join(cursor.reasons) or None
        if reasons and cursor.met_an_unknown_price and not cursor.met_a_failure:
            return OverBudget(reasons)
        if cursor.rungs:
            use_model = cursor.rungs[0].model
            return HandedBack(None if use_model == "inline" else use_model, reasons)
        if reasons and cursor.met_a_failure:
            return ChainExhausted(reasons)
        return HandedBack(None, reasons)

    async def _try_rung(self, context: CallContext, wanted: Rung) -> CallOutcome:
        me = self.pool.info
        if not me.serves(wanted, context.requirements):
            return await self._defer_or_skip(context, wanted)

        if context.call.local_only:
            await self._skip_if_hosted(context, wanted)
        adapter, rung = self.pool.adapter_for(wanted, context)
        if rung in self._renamed_limits:
            context.cursor.adjustments.renames_limit = True
        while True:
            if context.time_left_s <= 0:
                context.cursor.met_a_failure = True
                raise _NextRung("the time ran out")
            attempt_id = f"{_ATTEMPT_ID_PREFIX}{next(_ATTEMPT_COUNTER):x}"
            permit = Permit.for_rung(self.catalog, rung, me, attempt_id, context.owner)
            if deferred := await self._admit(context, permit):
                return deferred
            request = adjusted_request(context, adapter, rung)
            if outcome := await self._try_once(context, request, permit):
                return outcome

    async def _skip_if_hosted(self, context: CallContext, rung: Rung) -> None:
        """Check a rung of a local-only call against this process's own config and address."""
        me = self.pool.info
        url = self.catalog.providers[rung.provider].base_url
        if rung.provider == LOCAL and me.local:
            url = me.local.url
        if why := await why_hosted(self.catalog, rung.provider, url):
            context.cursor.met_a_failure = True
            raise _NextRung(f"{rung} is not local on {me.name}, where {why}")

    async def _defer_or_skip(self, context: CallContext, rung: Rung) -> Deferred:
        """Leave a rung that is not served here to its worker, or skip it if it has none."""
        found = await find_elsewhere(
            self.registry, self.pool.info, rung, context.requirements, context.ledger.note_progress
        )
        if isinstance(found, Unserved):
            raise _NextRung(str(found))
        return found

    async def _admit(self, context: CallContext, permit: Permit) -> Deferred | None:
        """Wait briefly to be admitted. None lets the attempt go ahead."""
        wait_until = time.monotonic() + _LONGEST_WAIT_IN_PLACE_S
        while True:
            decision, wait_s = await self.admission.admit(permit, interactive=context.interactive)
            if decision == "go":
                return None
            if decision == "open":
                context.cursor.met_a_failure = True
                raise _NextRung(f"{permit.breaker_key} keeps failing, so its breaker is open")
            if wait_s > _LONGEST_WAIT_IN_PLACE_S or context.cursor.throttles >= _WAITS_FOR_A_SLOT:
                _postpone_if_interactive(context)
            if wait_s >= context.time_left_s:
                context.cursor.met_a_failure = True
                raise _NextRung(f"{permit.limit_key} is rate limited for longer than the time left")
            if time.monotonic() + wait_s > wait_until:
                return _backed_off(context, wait_s)
            await asyncio.sleep(wait_s or _POLL_S * random.uniform(0.5, 1.5))

    async def _try_once(
        self, context: CallContext, request: AttemptRequest, permit: Permit
    ) -> CallOutcome | None:
        """Make one attempt, and decide what follows. None means that this rung is tried again."""
        health: Health = "unused"
        cool_s = 0.0
        try:
            if refusal := await self._reserve(context, request):
                return refusal
            health = "unknown"
            completion = await make_attempt(
                self.catalog, self.pool.info.name, context, request, permit.id
            )
            health = "good"
            if request.renames_limit and len(self._renamed_limits) < _MOST_RENAMED:
                self._renamed_limits.add(request.rung)
            return _answer_or_retry(context, request, completion)
        except ProviderFailure as failure:
            # Another answer cannot follow half of one.
            if context.passthrough and context.passthrough.has_begun:
                health = health_after(failure)
                return ChainExhausted(_reason(request, failure))
            if not context.call.edits_in_place and adjust(context, request, failure):
                return None

            wait_s = self._retry_wait(context.call, failure)
            if isinstance(failure, failures.RateLimited):
                cool_s = wait_s or 0.0
            out_of_retries = context.cursor.retries >= self.catalog.retries.limit
            if wait_s is None or out_of_retries or wait_s >= context.time_left_s:
                health = health_after(failure)
                context.cursor.met_a_failure = True
                raise _NextRung(_reason(request, failure)) from None
        finally:
            await self.admission.report(permit, health, cool_s)

        context.cursor.retries += 1
        if wait_s > _LONGEST_WAIT_IN_PLACE_S:
            _postpone_if_interactive(context)
            return Deferred(wait_s)
        await asyncio.sleep(wait_s)
        return None

    def _retry_wait(self, call: Call, failure: ProviderFailure) -> float | None:
        """The seconds to wait before the same rung is tried again, or None if it is not to be."""
        rule = self.catalog.retries
        if isinstance(failure, failures.RateLimited):
            asked = rule.default_wait_s if failure.retry_after is None else failure.retry_after
            return min(asked, rule.max_wait_s)
        if call.retry_unavailable and isinstance(failure, failures.ProviderUnavailable):
            return min(failure.retry_after or rule.connection_wait_s, rule.max_wait_s)
        return rule.connection_wait_s if isinstance(failure, failures.ConnectionFailed) else None

    async def _reserve(self, context: CallContext, request: AttemptRequest) -> CallOutcome | None:
        """Reserve the attempt's largest possible cost. None lets it go ahead."""
        ledger = context.ledger
        if (quote := quote_for(self.catalog, context, request)) is None:
            if ledger.capped:
                context.cursor.met_an_unknown_price = True
                raise _NextRung(
                    f"{request.rung} has no known price, so it cannot be held to a budget: "
                    f'add [prices."{request.rung}"] to the config file'
                )
            quote = Quote.free(str(request.rung), request.wanted_tokens)

        granted = await ledger.reserve(quote)
        if isinstance(granted, OverBudget) and context.cursor.has_a_second_choice:
            raise _NextRung(granted.reason)
        if not isinstance(granted, Quote):
            return (
                _backed_off(context, granted.wait_s) if isinstance(granted, Deferred) else granted
            )
        # A budget cannot be held without a limit, so a call that has none is given the quote's.
        needs_limit = request.wanted_tokens or granted != quote or (ledger.capped and granted.usd)
        request.max_tokens = granted.max_tokens if needs_limit else 0
        return None


def _postpone_if_interactive(context: CallContext) -> None:
    """Spare somebody who is waiting a long wait, by trying the other rungs first."""
    if context.interactive and context.cursor.postpone():
        raise _Postponed
    if context.call.has_rungs_elsewhere:
        context.cursor.met_a_failure = True
        raise _NextRung(f"{context.cursor.rungs[0]} is busy")


def _answer_or_retry(
    context: CallContext, request: AttemptRequest, completion: Completion
) -> Answered | None:
    """The answer, or None if it ran out of tokens and is to be asked for again with more."""
    answered = _answered(context, request, completion)
    # A chat's caller sees the finish reason, and may have had the text already.
    if completion.cut_short and not context.passthrough and raise_limit(context, request):
        context.cursor.cut_short = answered
        return None
    return answered


def _answered(context: CallContext, request: AttemptRequest, completion: Completion) -> Answered:
    notes = [
        f"{each.title} was cut to fit this model."
        for each in request.prompt.attachments
        if each.cut
    ]
    if context.call.location and not request.adapter.sees_repo:
        notes.append(f"{request.rung} could not see the repository, only the text it was sent.")
    if completion.cut_short and request.max_tokens < request.wanted_tokens:
        notes.append(f"The budget lowered the token limit to {request.max_tokens:,}.")
    return Answered(
        str(request.rung), completion.text, completion.cut_short, notes, completion.details
    )


def _reason(request: AttemptRequest, failure: ProviderFailure) -> str:
    return f"{str(request.rung).removesuffix(':')}: {failure}"


def _backed_off(context: CallContext, wait_s: float) -> Deferred:
    """Defer a throttled call. Plan steps get growing jitter; an interactive call gets none."""
    context.cursor.throttles += 1
    spread_s = 0 if context.interactive else min(context.cursor.throttles - 1, _LONGEST_BACKOFF_S)
    return Deferred(wait_s + random.uniform(0, spread_s))
