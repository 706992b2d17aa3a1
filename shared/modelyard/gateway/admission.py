"""Breakers, shared 429 waits and provider limits, which every replica honours on its next call.

A breaker is announced to every process as unhealthy at its first failure, well before it opens.
So a call to a healthy provider that has no limit need not ask Redis at all.

Without Redis every call is admitted: better a call too many than a team that cannot work.
The keys are explained in storage/scripts/admit.lua and report.lua.
"""

import time
from typing import Literal, NamedTuple, Self

from modelyard.catalog.known_models import KnownModels
from modelyard.catalog.schema import Catalog
from modelyard.domain.callers import Caller
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.stats import BreakerState
from modelyard.domain.workers import WorkerInfo
from modelyard.gateway.breakers import (
    TROUBLED,
    UNKNOWN,
    BreakerNames,
    failures_key,
    read_breakers,
    state_key,
)
from modelyard.providers.failures import ProviderFailure, Scope
from modelyard.storage.redis import RedisStore

Admission = Literal["go", "open", "cooling", "full"]
# "bad" counts against the model and "down" against its provider. "unused" is for a permit with
# which no call was made.
Health = Literal["good", "bad", "down", "unknown", "unused"]

_HEALTH: frozendict[Scope, Health] = frozendict(
    {"provider": "down", "model": "bad", "request": "unknown"}
)
# Callers can make up model ids, so only this many that are not known have breakers at a time.
_MOST_UNKNOWN_MODELS = 10


def health_after(failure: ProviderFailure) -> Health:
    """What a failed attempt says of its model's and its provider's health."""
    return _HEALTH[failure.scope]


def limit_key_of(catalog: Catalog, rung: Rung, worker: WorkerInfo) -> str:
    """Whose limits a call counts against. One host's server or CLI says nothing of another's."""
    if catalog.providers[rung.provider].cli:
        return f"{rung.provider}@{worker.host}"
    return f"{LOCAL}@{worker.name}" if rung.provider == LOCAL else rung.provider


class Permit(NamedTuple):
    """One attempt's identity in admission control, with the limits and breakers that apply."""

    id: str
    rung: Rung
    owner: str
    limit_key: str
    breakers: BreakerNames

    @classmethod
    def for_rung(
        cls, catalog: Catalog, rung: Rung, worker: WorkerInfo, attempt_id: str, owner: str
    ) -> Self:
        breakers = BreakerNames.of(catalog, rung, worker, owner)
        return cls(attempt_id, rung, owner, limit_key_of(catalog, rung, worker), breakers)

    @property
    def provider(self) -> str:
        return self.rung.provider

    @property
    def breaker_key(self) -> str:
        """The name under which a call that is turned away reports its breaker."""
        return self.breakers.model.removesuffix(":")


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
        self._known_models = KnownModels(catalog)
        # A breaker outlasts its open period by long enough for a probe, and is then forgotten.
        rule = catalog.breaker
        self._memory_s = rule.window_s + rule.open_s + catalog.timeouts.attempt_s
        # When each breaker was last heard to have trouble, so that a stale "all clear" is not
        # believed. The oldest is first.
        self._unhealthy: dict[str, float] = {}
        self._is_subscribed = not shared

    async def keep_listening(self) -> None:
        await self._redis.listen(TROUBLED, self._mark_unhealthy, self._set_subscribed)

    async def admit(self, permit: Permit, *, interactive: bool) -> tuple[Admission, float]:
        """Whether the attempt may start, and if not, the seconds to wait where that is known."""
        provider = self._catalog.providers[permit.provider]
        is_limited = provider.max_concurrency or provider.requests_per_minute
        if not is_limited and self._is_healthy(permit):
            return "go", 0

        heard_before = list(map(self._unhealthy.get, permit.breakers))
        limit_key = permit.limit_key
        keys = [*map(state_key, permit.breakers), _slots(limit_key), _starts(limit_key)]
        arguments = [
            permit.id,
            _ms(self._catalog.timeouts.attempt_s),
            _ms(self._catalog.runs.lease_s),
            _share(provider.max_concurrency, interactive=interactive),
            _share(provider.requests_per_minute, interactive=interactive),
        ]
        reply = await self._redis.best_effort(lambda: self._admit(keys, arguments))

        decision: Admission
        decision, wait_ms, *troubled = reply or ("go", 0)
        for name, heard, is_troubled in zip(permit.breakers, heard_before, troubled, strict=False):
            if not is_troubled and self._unhealthy.get(name) == heard:
                self._unhealthy.pop(name, None)
        if decision == "go" and provider.max_concurrency:
            self._holding_slots.add(permit)
        return decision, wait_ms / 1000

    async def report(self, permit: Permit, health: Health, cool_s: float = 0) -> None:
        """Record how an admitted attempt ended, and free its slot. `cool_s` is a 429's wait."""
        breakers = permit.breakers
        if health == "down" and self._catalog.providers[permit.provider].breaker_per_model:
            health = "bad"
        if health == "down":
            self._mark_unhealthy(breakers.provider)
        if health == "bad" or cool_s:
            self._mark_unhealthy(breakers.model)
            self._mark_unhealthy(breakers.personal)
        holds_something = permit in self._holding_slots or self._returns_a_start(permit, health)
        if not holds_something and self._is_healthy(permit):
            return

        self._holding_slots.discard(permit)
        rule = self._catalog.breaker
        keys = [
            *map(state_key, breakers),
            *map(failures_key, breakers),
            _slots(permit.limit_key),
            _starts(permit.limit_key),
            TROUBLED,
            UNKNOWN,
        ]
        arguments = [
            *breakers,
            permit.id,
            permit.owner,
            health,
            _ms(cool_s),
            rule.failures,
            _ms(rule.window_s),
            _ms(rule.open_s),
            _ms(self._memory_s + cool_s),
            0 if str(permit.rung) in self._known_models else _MOST_UNKNOWN_MODELS,
        ]
        await self._redis.best_effort(lambda: self._report(keys, arguments))

    async def renew_slots(self) -> None:
        """Renew this process's concurrency slots. They lapse, so a killed worker keeps none."""
        if self._holding_slots:
            await self._redis.best_effort(self._renew_slots)

    async def breakers(self, caller: Caller | None) -> dict[str, BreakerState]:
        """The breakers that have counted a failure, as they stand for a caller or for anybody."""
        window_s = self._catalog.breaker.window_s
        states = await self._redis.best_effort(lambda: read_breakers(self._redis, window_s, caller))
        return states or {}

    def _is_healthy(self, permit: Permit) -> bool:
        """Whether it is sure, without asking Redis, that none of a call's breakers has trouble."""
        return self._is_subscribed and self._unhealthy.keys().isdisjoint(permit.breakers)

    def _returns_a_start(self, permit: Permit, health: Health) -> bool:
        """Whether an unused permit must be given back to a requests-per-minute limit."""
        providers = self._catalog.providers
        return health == "unused" and bool(providers[permit.provider].requests_per_minute)

    def _mark_unhealthy(self, name: str) -> None:
        now = time.monotonic()
        self._unhealthy.pop(name, None)
        self._unhealthy[name] = now
        while self._unhealthy[oldest := next(iter(self._unhealthy))] < now - self._memory_s:
            del self._unhealthy[oldest]

    async def _set_subscribed(self, *, is_listening: bool) -> None:
        self._is_subscribed = False
        if is_listening:
            for name in await self._redis.client.zrange(TROUBLED, 0, -1):
                self._mark_unhealthy(name)
            self._is_subscribed = True

    async def _renew_slots(self) -> None:
        lapses_at = _ms(await self._redis.now() + self._catalog.runs.lease_s)
        pipeline = self._redis.client.pipeline(transaction=False)
        for permit in self._holding_slots:
            pipeline.zadd(_slots(permit.limit_key), {permit.id: lapses_at})
        await pipeline.execute()


def _share(limit: int | None, *, interactive: bool) -> int:
    """The part of a provider's limit that a call may use; 0 means that there is no limit.

    Plans leave a tenth of it, and at least one call, to interactive calls.
    """
    if limit is None:
        return 0
    return limit if interactive else max(1, limit - max(1, limit // 10))


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _starts(limit_key: str) -> str:
    return f"modelyard:starts:{limit_key}"


def _slots(limit_key: str) -> str:
    return f"modelyard:slots:{limit_key}"
