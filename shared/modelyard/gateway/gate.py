"""Breakers, shared 429 waits and provider limits, which every replica honours on its next call.

Trouble with a breaker is pushed to every process from its first failure on, well before it opens.
So a call to a provider that has no trouble and no limit need not ask Redis at all.

Without Redis the gate stands open: better a call too many than a team that cannot work.
"""

from collections import Counter
from typing import Literal, NamedTuple

from modelyard.catalog.schema import Catalog, Rung
from modelyard.gateway.reports import Advert, BreakerState, bucket_of, scope_of
from modelyard.storage.volatile import Volatile

Admission = Literal["go", "open", "cooling", "full"]
# "unused" is a passage that ended before any call was made.
Health = Literal["good", "bad", "unknown", "unused"]

_BUCKETS = "modelyard:breakers"
_TROUBLED = "modelyard:troubled"


class Passage(NamedTuple):
    """One call's way through the gate. `scope` is whose limits apply; `bucket`, whose breaker."""

    id: str
    provider: str
    scope: str
    bucket: str

    @classmethod
    def for_rung(cls, catalog: Catalog, rung: Rung, worker: Advert, id: str) -> "Passage":
        return cls(
            id, rung.provider, scope_of(catalog, rung, worker), bucket_of(catalog, rung, worker)
        )


class Gate:
    def __init__(self, catalog: Catalog, volatile: Volatile, *, shared: bool) -> None:
        self._catalog = catalog
        self._volatile = volatile
        self._admit = volatile.script("admit")
        self._report = volatile.script("report")
        self._holding_slots: set[Passage] = set()
        # How often each has been heard of, so that a stale "all clear" is not believed.
        self._troubled: Counter[str] = Counter()
        self._hears_of_trouble = not shared

    async def keep_listening(self) -> None:
        await self._volatile.listen(_TROUBLED, self._note_trouble, self._start_or_stop_hearing)

    async def admit(self, passage: Passage, *, urgent: bool) -> tuple[Admission, float]:
        """The verdict, and for how many seconds it will hold if that is known."""
        provider = self._catalog.providers[passage.provider]
        heard = self._troubled.get(passage.bucket)
        is_limited = provider.max_concurrency or provider.requests_per_minute
        if self._hears_of_trouble and not (heard or is_limited):
            return "go", 0
        keys = [
            _breaker(passage.bucket),
            _slots(passage.scope),
            _starts(passage.scope),
            _BUCKETS,
            _TROUBLED,
        ]
        arguments = [
            passage.id,
            _ms(self._catalog.timeouts.attempt_s),
            _ms(self._catalog.runs.lease_s),
            _share(provider.max_concurrency, urgent),
            _share(provider.requests_per_minute, urgent),
            passage.bucket,
        ]
        reply = await self._volatile.attempt(lambda: self._admit(keys, arguments))
        verdict: Admission
        verdict, wait_ms, *is_clear = reply or ("go", 0)
        if is_clear and self._troubled.get(passage.bucket) == heard:
            del self._troubled[passage.bucket]
        if verdict == "go" and provider.max_concurrency:
            self._holding_slots.add(passage)
        return verdict, wait_ms / 1000

    async def report(self, passage: Passage, health: Health, cool_s: float = 0) -> None:
        if health == "bad" or cool_s:
            self._note_trouble(passage.bucket)
        is_quiet = passage.bucket not in self._troubled and passage not in self._holding_slots
        if self._hears_of_trouble and is_quiet and not self._returns_a_start(passage, health):
            return
        self._holding_slots.discard(passage)
        bucket, rule = passage.bucket, self._catalog.breaker
        keys = [_breaker(bucket), _slots(passage.scope), _failures(bucket), _BUCKETS, _TROUBLED]
        keys.append(_starts(passage.scope))
        arguments = [
            *(passage.id, bucket, health, _ms(cool_s)),
            *(rule.failures, _ms(rule.window_s), _ms(rule.open_s)),
        ]
        await self._volatile.attempt(lambda: self._report(keys, arguments))

    async def renew_slots(self) -> None:
        """A slot lapses unless renewed, so a killed worker does not keep its share."""
        if self._holding_slots:
            await self._volatile.attempt(self._renew_slots)

    async def breakers(self) -> dict[str, BreakerState]:
        """Every breaker that has had a failure since its last success."""
        return await self._volatile.attempt(self._breakers) or {}

    def _returns_a_start(self, passage: Passage, health: Health) -> bool:
        providers = self._catalog.providers
        return health == "unused" and bool(providers[passage.provider].requests_per_minute)

    def _note_trouble(self, bucket: str) -> None:
        self._troubled[bucket] += 1

    async def _start_or_stop_hearing(self, is_listening: bool) -> None:
        self._hears_of_trouble = False
        if is_listening:
            self._troubled.update(await self._volatile.redis.smembers(_TROUBLED))
            self._hears_of_trouble = True

    async def _renew_slots(self) -> None:
        lapses_at = await self._now_ms() + _ms(self._catalog.runs.lease_s)
        pipeline = self._volatile.redis.pipeline(transaction=False)
        for passage in self._holding_slots:
            pipeline.zadd(_slots(passage.scope), {passage.id: lapses_at})
        await pipeline.execute()

    async def _breakers(self) -> dict[str, BreakerState]:
        redis, now = self._volatile.redis, await self._now_ms()
        since = now - _ms(self._catalog.breaker.window_s)
        states = {}
        for bucket in sorted(await redis.smembers(_BUCKETS)):
            open_until = float(await redis.hget(_breaker(bucket), "open_until") or 0)
            states[bucket] = BreakerState(
                state="open" if open_until > now else "half-open" if open_until else "closed",
                recentFailures=await redis.zcount(_failures(bucket), since, "+inf"),
            )
        return states

    async def _now_ms(self) -> int:
        return _ms(await self._volatile.now())


def _share(limit: int | None, urgent: bool) -> int:
    """Plans leave a tenth of a provider's limit, and at least one call, to consults."""
    if limit is None:
        return 0
    return limit if urgent else max(1, limit - max(1, limit // 10))


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _breaker(bucket: str) -> str:
    return f"modelyard:breaker:{bucket}"


def _failures(bucket: str) -> str:
    return f"modelyard:failures:{bucket}"


def _starts(scope: str) -> str:
    return f"modelyard:starts:{scope}"


def _slots(scope: str) -> str:
    return f"modelyard:slots:{scope}"
