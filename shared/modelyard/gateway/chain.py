"""The chain loop: try each rung in turn, and move on only for a declared failure."""

import asyncio
import math
import random
import secrets
import time
from dataclasses import dataclass, field

from modelyard.catalog.schema import CALLER, Catalog, Effort, Rung
from modelyard.gateway.calls import (
    Answered,
    Attempt,
    Call,
    Deferred,
    HandedBack,
    Ledger,
    Outcome,
    OverBudget,
    Spent,
    Walk,
)
from modelyard.gateway.gate import Gate, Health, Passage
from modelyard.gateway.prices import BYTES_PER_TOKEN, cost_of, largest_cost
from modelyard.gateway.quality import Quality
from modelyard.gateway.reach import Reach
from modelyard.gateway.roster import Roster
from modelyard.providers import failures
from modelyard.providers.endpoint import Endpoint
from modelyard.providers.failures import ProviderFailure
from modelyard.providers.messages import Completion, Prompt, Usage

# A shorter wait is spent in place; a longer one goes back to a queue and frees its worker slot.
_PATIENCE_S = 1.0
_POLL_S = 0.05
_LONGEST_BACKOFF_S = 5.0


@dataclass(frozen=True)
class Errand:
    """A call on its way down a chain, and on whose account."""

    call: Call
    prompt: Prompt
    walk: Walk
    ledger: Ledger
    urgent: bool
    began_at: float = field(default_factory=time.monotonic)

    @property
    def time_left_s(self) -> float:
        limit = self.call.timeout_s
        return math.inf if limit is None else self.began_at + limit - time.monotonic()


@dataclass
class _Request:
    """What is sent to one rung. A rejection may change it for the next try."""

    endpoint: Endpoint
    rung: Rung
    prompt: Prompt
    effort: Effort | None


class _NextRung(Exception):
    """This rung is done with; the message says why."""


@dataclass(frozen=True)
class Gateway:
    catalog: Catalog
    reach: Reach
    roster: Roster
    gate: Gate
    quality: Quality

    async def run(self, errand: Errand) -> Outcome:
        walk = errand.walk
        while walk.rungs and walk.rungs[0].provider != CALLER:
            try:
                return await self._try_rung(errand, walk.rungs[0])
            except _NextRung as reason:
                walk.pass_over(str(reason))
        reasons = "; ".join(walk.reasons) or None
        if reasons and walk.met_an_unknown_price and not walk.met_a_failure:
            return OverBudget(reasons)
        if walk.rungs:
            use_model = walk.rungs[0].model
            return HandedBack(None if use_model == "inline" else use_model, reasons)
        return Spent(reasons) if reasons and walk.met_a_failure else HandedBack(None, reasons)

    async def _try_rung(self, errand: Errand, wanted: Rung) -> Outcome:
        if (found := self.reach.find(wanted)) is None:
            await self.roster.refresh()
            if any(worker.name != self.reach.name for worker in self.roster.serving(wanted)):
                return Deferred(0)
            raise _NextRung(self.roster.why_unserved(wanted))
        request = _Request(*found, errand.prompt, errand.call.effort)
        while True:
            if errand.time_left_s <= 0:
                errand.walk.met_a_failure = True
                raise _NextRung("the time ran out")
            id = secrets.token_hex(12)
            passage = Passage.for_rung(self.catalog, request.rung, self.reach.name, id)
            if deferred := await self._pass_gate(errand, passage):
                return deferred
            if outcome := await self._try_once(errand, request, passage):
                return outcome

    async def _pass_gate(self, errand: Errand, passage: Passage) -> Deferred | None:
        patient_until = time.monotonic() + _PATIENCE_S
        while True:
            verdict, wait_s = await self.gate.admit(passage, urgent=errand.urgent)
            if verdict == "go":
                return None
            if verdict == "open":
                errand.walk.met_a_failure = True
                raise _NextRung(f"{passage.bucket} keeps failing, so its breaker is open")
            if wait_s >= errand.time_left_s:
                errand.walk.met_a_failure = True
                raise _NextRung(f"{passage.scope} is rate limited for longer than the time left")
            if time.monotonic() + wait_s > patient_until:
                return _backed_off(errand, wait_s)
            await asyncio.sleep(wait_s or _POLL_S * random.uniform(0.5, 1.5))

    async def _try_once(
        self, errand: Errand, request: _Request, passage: Passage
    ) -> Outcome | None:
        """One attempt, and what its end means for the rung. None is "try this rung again"."""
        health: Health = "unknown"
        cool_s = 0.0
        try:
            if refusal := await self._reserve(errand, request):
                return refusal
            completion = await self._attempt(errand, request, passage.id)
            health = "good"
            cut = [item.title for item in request.prompt.attachments if item.cut]
            return Answered(str(request.rung), completion.text, completion.cut_short, cut)
        except ProviderFailure as failure:
            if _adjust(request, failure):
                return None
            wait_s = self._retry_wait(errand.call, failure)
            if isinstance(failure, failures.RateLimited):
                cool_s = wait_s or 0.0
            out_of_retries = errand.walk.retries >= self.catalog.retries.limit
            if wait_s is None or out_of_retries or wait_s >= errand.time_left_s:
                health = "unknown" if isinstance(failure, failures.CallerFault) else "bad"
                errand.walk.met_a_failure = True
                raise _NextRung(f"{request.rung}: {failure}") from None
        finally:
            await self.gate.report(passage, health, cool_s)
        errand.walk.retries += 1
        if wait_s > _PATIENCE_S:
            return Deferred(wait_s)
        await asyncio.sleep(wait_s)
        return None

    def _retry_wait(self, call: Call, failure: ProviderFailure) -> float | None:
        rule = self.catalog.retries
        if isinstance(failure, failures.RateLimited):
            asked = rule.default_wait_s if failure.retry_after is None else failure.retry_after
            return min(asked, rule.max_wait_s)
        if call.insists and isinstance(failure, failures.ProviderUnavailable):
            return min(failure.retry_after or rule.connection_wait_s, rule.max_wait_s)
        return rule.connection_wait_s if isinstance(failure, failures.ConnectionFailed) else None

    async def _reserve(self, errand: Errand, request: _Request) -> Outcome | None:
        usd: float | None = 0.0
        if errand.ledger.capped:
            size = request.prompt.byte_count()
            usd = largest_cost(self.catalog, request.rung, size, errand.call.max_tokens)
        if usd is None:
            errand.walk.met_an_unknown_price = True
            raise _NextRung(
                f"{request.rung} has no known price, so it cannot be held to a budget: "
                f'add [prices."{request.rung}"] to the config file'
            )
        refusal = await errand.ledger.reserve(usd)
        return _backed_off(errand, refusal.wait_s) if isinstance(refusal, Deferred) else refusal

    async def _attempt(self, errand: Errand, request: _Request, id: str) -> Completion:
        started_at, clock = time.time(), time.monotonic()

        def book(outcome: str, error: str | None, usage: Usage | None, text: str | None) -> Attempt:
            """`text` is what was generated, for an estimate; None if nothing can be billed."""
            estimated = usage is None and text is not None
            if usage is None:
                usage = Usage(0, 0, cost_usd=0.0) if text is None else _estimate(request, text)
            attempt = Attempt(
                id=id,
                model=str(request.rung),
                task_type=errand.call.task_type,
                outcome=outcome,
                error=error,
                worker=self.reach.name,
                started_at=started_at,
                latency_ms=round((time.monotonic() - clock) * 1000),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost_usd=cost_of(self.catalog, request.rung, usage),
                estimated=estimated,
                cached_tokens=usage.cached_tokens,
                cost_reported=usage.cost_usd is not None,
            )
            errand.ledger.record(attempt)
            return attempt

        try:
            completion = await self._complete(errand, request)
        except ProviderFailure as failure:
            generated = "" if failure.may_be_billed else None
            await self.quality.record(book(failure.outcome, str(failure), failure.usage, generated))
            raise
        except asyncio.CancelledError:
            book("cancelled", None, None, "")
            raise
        await self.quality.record(book("ok", None, completion.usage, completion.text))
        return completion

    async def _complete(self, errand: Errand, request: _Request) -> Completion:
        limit_s = errand.call.timeout_s
        try:
            async with asyncio.timeout(None if limit_s is None else errand.time_left_s):
                return await self.reach.chat.complete(
                    request.endpoint,
                    request.rung.model,
                    request.prompt,
                    errand.call.max_tokens,
                    request.effort,
                )
        except TimeoutError:
            raise failures.OutOfTime(f"no answer within the {limit_s:.3g} s allowed") from None


def _adjust(request: _Request, failure: ProviderFailure) -> bool:
    """Change a rejected request so that the same rung may take it, if there is a way."""
    if isinstance(failure, failures.EffortUnsupported) and request.effort:
        request.effort = None  # Copilot and Ollama refuse it for models that do not reason
        return True
    if isinstance(failure, failures.PromptTooLong) and (shorter := request.prompt.shortened()):
        request.prompt = shorter
        return True
    return False


def _backed_off(errand: Errand, wait_s: float) -> Deferred:
    """Plan steps spread out as they keep meeting a limit; a consult comes straight back."""
    errand.walk.throttles += 1
    spread_s = 0 if errand.urgent else min(errand.walk.throttles - 1, _LONGEST_BACKOFF_S)
    return Deferred(wait_s + random.uniform(0, spread_s))


def _estimate(request: _Request, text: str) -> Usage:
    return Usage(
        input_tokens=-(-request.prompt.byte_count() // BYTES_PER_TOKEN),
        output_tokens=-(-len(text.encode()) // BYTES_PER_TOKEN),
    )
