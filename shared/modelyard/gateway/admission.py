"""Breakers, shared 429 waits and provider limits, which every replica honours on its next call.

A breaker is announced to every process as unhealthy at its first failure, well before it opens.
So a call to a healthy provider that has no limit need not ask Redis at all.

Without Redis every call is admitted: better a call too many than a team that cannot work.
The keys are explained in storage/scripts/admit.lua and report.lua.
"""

from collections import Counter
from typing import Literal, NamedTuple, Self

from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.stats import BreakerState
from modelyard.domain.workers import WorkerInfo
from modelyard.providers.failures import CallerFault, ProviderFailure
from modelyard.storage.redis import RedisStore

Admission = Literal["go", "open", "cooling", "full"]
# "unused" is for a permit with which no call was made.
Health = Literal["good", "bad", "unknown", "unused"]

_BREAKERS = "modelyard:breakers"
_UNHEALTHY = "modelyard:troubled"


def health_after(failure: ProviderFailure) -> Health:
    """What a failed attempt says of its provider's health."""
    return "unknown" if isinstance(failure, CallerFault) else "bad"


def limit_key_of(catalog: Catalog, rung: Rung, worker: WorkerInfo) -> str:
    """Whose limits a call counts against. One host's server or CLI says nothing of another's."""
    if catalog.providers[rung.provider].cli:
        return f"{rung.provider}@{worker.host}"
    return f"{LOCAL}@{worker.name}" if rung.provider == LOCAL else rung.provider


def breaker_key_of(catalog: Catalog, rung: Rung, worker: WorkerInfo) -> str:
    """The name of the breaker that guards `rung`. Restarting a worker clears those of its own."""
    provider = catalog.providers[rung.provider]
    if provider.cli or rung.provider == LOCAL:
        return f"{rung.provider}@{worker.name}"
    return str(rung) if provider.breaker_per_model else rung.provider


class Permit(NamedTuple):
    """One attempt's identity in admission control, with the limits and breaker that apply to it."""

    id: str
    provider: str
    limit_key: str
    breaker_key: str

    @classmethod
    def for_rung(cls, catalog: Catalog, rung: Rung, worker: WorkerInfo, attempt_id: str) -> Self:
        return cls(
            attempt_id,
            rung.provider,
            limit_key_of(catalog, rung, worker),
            breaker_key_of(catalog, rung, worker),
        )


class AdmissionControl:
    """Decides whether an attempt may start now, and records how it ended.

    `shared` says that other processes use the same Redis, and so may trip a breaker.
    """

    def __init__(self, catalog: Catalog, redis: RedisStore, *, shared: bool) -> None:
        self._catalog = catalog
        self._redis = redis
        self._admit = redis.script("admit")
        self._report = redis.script("report")
        self._holding_slots: set[Permit] = set()
        # A count of each breaker's bad reports, so that a stale "all clear" is not believed.
        self._unhealthy: Counter[str] = Counter()
        self._is_subscribed = not shared

    async def keep_listening(self) -> None:
        await self._redis.listen(_UNHEALTHY, self._mark_unhealthy, self._set_subscribed)

    async def admit(self, permit: Permit, *, interactive: bool) -> tuple[Admission, float]:
        """Whether the attempt may start, and if not, the seconds to wait where that is known."""
        provider = self._catalog.providers[permit.provider]
        reports_before = self._unhealthy.get(permit.breaker_key)
        is_limited = provider.max_concurrency or provider.requests_per_minute
        if self._is_subscribed and not (reports_before or is_limited):
            return "go", 0

        keys = [
            _breaker(permit.breaker_key),
            _slots(permit.limit_key),
            _starts(permit.limit_key),
            _BREAKERS,
            _UNHEALTHY,
        ]
        arguments = [
            permit.id,
            _ms(self._catalog.timeouts.attempt_s),
            _ms(self._catalog.runs.lease_s),
            _share(provider.max_concurrency, interactive=interactive),
            _share(provider.requests_per_minute, interactive=interactive),
            permit.breaker_key,
        ]
        reply = await self._redis.best_effort(lambda: self._admit(keys, arguments))

        decision: Admission
        decision, wait_ms, *is_clear = reply or ("go", 0)
        if is_clear and self._unhealthy.get(permit.breaker_key) == reports_before:
            del self._unhealthy[permit.breaker_key]
        if decision == "go" and provider.max_concurrency:
            self._holding_slots.add(permit)
        return decision, wait_ms / 1000

    async def report(self, permit: Permit, health: Health, cool_s: float = 0) -> None:
        """Record how an admitted attempt ended, and free its slot. `cool_s` is a 429's wait."""
        if health == "bad" or cool_s:
            self._mark_unhealthy(permit.breaker_key)
        is_quiet = permit.breaker_key not in self._unhealthy and permit not in self._holding_slots
        if self._is_subscribed and is_quiet and not self._returns_a_start(permit, health):
            return

        self._holding_slots.discard(permit)
        breaker_key = permit.breaker_key
        rule = self._catalog.breaker
        keys = [
            _breaker(breaker_key),
            _slots(permit.limit_key),
            _failures(breaker_key),
            _BREAKERS,
            _UNHEALTHY,
            _starts(permit.limit_key),
        ]
        arguments = [
            permit.id,
            breaker_key,
            health,
            _ms(cool_s),
            rule.failures,
            _ms(rule.window_s),
            _ms(rule.open_s),
        ]
        await self._redis.best_effort(lambda: self._report(keys, arguments))

    async def renew_slots(self) -> None:
        """Renew this process's concurrency slots. They lapse, so a killed worker keeps none."""
        if self._holding_slots:
            await self._redis.best_effort(self._renew_slots)

    async def breakers(self) -> dict[str, BreakerState]:
        """Every breaker that has had a failure since its last success."""
        return await self._redis.best_effort(self._breakers) or {}

    def _returns_a_start(self, permit: Permit, health: Health) -> bool:
        """Whether an unused permit must be given back to a requests-per-minute limit."""
        providers = self._catalog.providers
        return health == "unused" and bool(providers[permit.provider].requests_per_minute)

    def _mark_unhealthy(self, breaker_key: str) -> None:
        self._unhealthy[breaker_key] += 1

    async def _set_subscribed(self, *, is_listening: bool) -> None:
        self._is_subscribed = False
        if is_listening:
            self._unhealthy.update(await self._redis.client.smembers(_UNHEALTHY))
            self._is_subscribed = True

    async def _renew_slots(self) -> None:
        lapses_at = await self._now_ms() + _ms(self._catalog.runs.lease_s)
        pipeline = self._redis.client.pipeline(transaction=False)
        for permit in self._holding_slots:
            pipeline.zadd(_slots(permit.limit_key), {permit.id: lapses_at})
        await pipeline.execute()

    async def _breakers(self) -> dict[str, BreakerState]:
        redis = self._redis.client
        now = await self._now_ms()
        since = now - _ms(self._catalog.breaker.window_s)
        states = {}
        for breaker_key in sorted(await redis.smembers(_BREAKERS)):
            open_until = float(await redis.hget(_breaker(breaker_key), "open_until") or 0)
            states[breaker_key] = BreakerState(
                state=_state_of(open_until, now),
                recentFailures=await redis.zcount(_failures(breaker_key), since, "+inf"),
            )
        return states

    async def _now_ms(self) -> int:
        return _ms(await self._redis.now())


def _state_of(open_until: float, now: int) -> Literal["closed", "open", "half-open"]:
    if open_until > now:
        return "open"
    return "half-open" if open_until else "closed"


def _share(limit: int | None, *, interactive: bool) -> int:
    """The part of a provider's limit that a call may use; 0 means that there is no limit.

    Plans leave a tenth of it, and at least one call, to interactive calls.
    """
    if limit is None:
        return 0
    return limit if interactive else max(1, limit - max(1, limit // 10))


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _breaker(breaker_key: str) -> str:
    return f"modelyard:breaker:{breaker_key}"


def _failures(breaker_key: str) -> str:
    return f"modelyard:failures:{breaker_key}"


def _starts(limit_key: str) -> str:
    return f"modelyard:starts:{limit_key}"


def _slots(limit_key: str) -> str:
    return f"modelyard:slots:{limit_key}"
