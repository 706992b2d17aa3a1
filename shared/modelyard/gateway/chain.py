"""The chain loop: try each rung in turn, and move on only for a declared failure."""

import asyncio
import itertools
import random
import secrets
import time
from dataclasses import dataclass

from modelyard.catalog.schema import CALLER, GIT, Catalog, Rung
from modelyard.errors import ModelyardError
from modelyard.gateway.attempts import attempt
from modelyard.gateway.calls import (
    Answered,
    Call,
    Conflicted,
    Deferred,
    HandedBack,
    Outcome,
    OverBudget,
    Spent,
)
from modelyard.gateway.errand import Errand, Request
from modelyard.gateway.gate import Gate, Health, Passage
from modelyard.gateway.prices import largest_cost
from modelyard.gateway.reach import Reach
from modelyard.gateway.roster import Roster
from modelyard.providers import failures
from modelyard.providers.failures import ProviderFailure
from modelyard.providers.messages import Completion
from modelyard.repos.git import GitFailed
from modelyard.repos.jobs import Place
from modelyard.repos.merging import MergeConflict

# A shorter wait is spent in place; a longer one goes back to a queue and frees its worker slot.
_PATIENCE_S = 1.0
_POLL_S = 0.05
# An attempt's id is counted, not drawn: the system's randomness costs a call to the kernel.
_PROCESS, _ATTEMPTS = secrets.token_hex(10), itertools.count()
_LONGEST_BACKOFF_S = 5.0
_HOST_POLL_S = 2.0


class _NextRung(Exception):
    """This rung is done with; the message says why."""


@dataclass(frozen=True)
class Gateway:
    catalog: Catalog
    reach: Reach
    roster: Roster
    gate: Gate

    async def run(self, errand: Errand) -> Outcome:
        walk = errand.walk
        while walk.rungs and walk.rungs[0].provider != CALLER:
            try:
                return await self._try_rung(errand, walk.rungs[0])
            except _NextRung as reason:
                walk.pass_over(str(reason))
            except MergeConflict as conflict:
                return Conflicted(str(conflict), conflict.facts)
        reasons = "; ".join(walk.reasons) or None
        if reasons and walk.met_an_unknown_price and not walk.met_a_failure:
            return OverBudget(reasons)
        if walk.rungs:
            use_model = walk.rungs[0].model
            return HandedBack(None if use_model == "inline" else use_model, reasons)
        return Spent(reasons) if reasons and walk.met_a_failure else HandedBack(None, reasons)

    async def _try_rung(self, errand: Errand, wanted: Rung) -> Outcome:
        if not (me := self.reach.advert).serves(wanted, errand.need):
            return await self._pass_on(errand, wanted)
        if wanted.provider == GIT and errand.call.place:
            return await self._do_chore(errand, wanted, errand.call.place)
        request = Request(
            *self.reach.endpoint_for(wanted), errand.prompt, errand.call.effort, errand.relay
        )
        while True:
            if errand.time_left_s <= 0:
                errand.walk.met_a_failure = True
                raise _NextRung("the time ran out")
            id = f"{_PROCESS}{next(_ATTEMPTS):x}"
            passage = Passage.for_rung(self.catalog, request.rung, me, id)
            if deferred := await self._pass_gate(errand, passage):
                return deferred
            if outcome := await self._try_once(errand, request, passage):
                return outcome

    async def _pass_on(self, errand: Errand, rung: Rung) -> Deferred:
        """A rung that is not served here goes to its worker, is waited for, or is skipped."""
        await self.roster.refresh()
        if any(each.name != self.reach.name for each in self.roster.serving(rung, errand.need)):
            return Deferred(0, elsewhere=True)
        why, place = self.roster.why_unserved(rung, errand.need), errand.call.place
        if place and place.waits:
            errand.ledger.note_progress(f"waiting: {why}")
            return Deferred(_HOST_POLL_S)
        if not (self.reach.embedded or self.roster.is_complete):
            return Deferred(_PATIENCE_S)
        raise _NextRung(why)

    async def _do_chore(self, errand: Errand, rung: Rung, place: Place) -> Answered:
        try:
            output, details = await self.reach.host.do_chore(rung.model, place, errand.call.text)
        except (GitFailed, ModelyardError, ProviderFailure) as error:
            errand.walk.met_a_failure = True
            raise _NextRung(str(error)) from None
        return Answered(str(rung), output, details=details)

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

    async def _try_once(self, errand: Errand, request: Request, passage: Passage) -> Outcome | None:
        """One attempt, and what its end means for the rung. None is "try this rung again"."""
        health: Health = "unused"
        cool_s = 0.0
        try:
            if refusal := await self._reserve(errand, request):
                return refusal
            health = "unknown"
            completion = await attempt(self.catalog, self.reach, errand, request, passage.id)
            health = "good"
            return _answered(errand, request, completion)
        except ProviderFailure as failure:
            if errand.relay and errand.relay.has_begun:  # another answer cannot follow half of one
                health = _health_after(failure)
                return Spent(_reason(request, failure))
            if not errand.call.edits_in_place and _adjust(request, failure):
                return None
            wait_s = self._retry_wait(errand.call, failure)
            if isinstance(failure, failures.RateLimited):
                cool_s = wait_s or 0.0
            out_of_retries = errand.walk.retries >= self.catalog.retries.limit
            if wait_s is None or out_of_retries or wait_s >= errand.time_left_s:
                health = _health_after(failure)
                errand.walk.met_a_failure = True
                raise _NextRung(_reason(request, failure)) from None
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

    async def _reserve(self, errand: Errand, request: Request) -> Outcome | None:
        usd: float | None = 0.0
        if errand.ledger.capped:
            size = request.byte_count()
            usd = largest_cost(self.catalog, request.rung, size, errand.call.max_tokens)
        if usd is None:
            errand.walk.met_an_unknown_price = True
            raise _NextRung(
                f"{request.rung} has no known price, so it cannot be held to a budget: "
                f'add [prices."{request.rung}"] to the config file'
            )
        refusal = await errand.ledger.reserve(usd)
        return _backed_off(errand, refusal.wait_s) if isinstance(refusal, Deferred) else refusal


def _answered(errand: Errand, request: Request, completion: Completion) -> Answered:
    notes = [
        f"{each.title} was cut to fit this model."
        for each in request.prompt.attachments
        if each.cut
    ]
    if errand.call.place and not request.sees_repo:
        notes.append(f"{request.rung} could not see the repository, only the text it was sent.")
    return Answered(
        str(request.rung), completion.text, completion.cut_short, notes, completion.details
    )


def _reason(request: Request, failure: ProviderFailure) -> str:
    return f"{str(request.rung).removesuffix(':')}: {failure}"


def _health_after(failure: ProviderFailure) -> Health:
    return "unknown" if isinstance(failure, failures.CallerFault) else "bad"


def _adjust(request: Request, failure: ProviderFailure) -> bool:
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
