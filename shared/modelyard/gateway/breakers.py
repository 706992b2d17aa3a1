"""The names of the breakers that guard a call, and their states as each user meets them.

A call has three: its provider's, its model's, and that model's for its caller alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from modelyard.catalog.known_models import OTHER
from modelyard.catalog.schema import Catalog
from modelyard.domain.callers import Caller
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.stats import BreakerState
from modelyard.domain.workers import WorkerInfo
from modelyard.storage.redis import RedisStore

TROUBLED = "modelyard:breakers:troubled"
UNKNOWN = "modelyard:breakers:unknown"

# No name of a user or a model holds a tab.
_SEPARATOR = "\t"
_EVERYBODY = ""
_WORST_LAST = ("closed", "half-open", "open")


class BreakerNames(NamedTuple):
    """The three breakers of one user's calls to one rung."""

    provider: str
    model: str
    personal: str

    @classmethod
    def of(cls, catalog: Catalog, rung: Rung, worker: WorkerInfo, owner: str) -> Self:
        """A worker's own server, CLI or keys have their own breakers, which a restart clears."""
        provider = catalog.providers[rung.provider]
        if rung.provider == LOCAL and worker.local:
            rung = rung.with_model(worker.local.model_for(rung.model) or "")
        has_own_keys = worker.owner is not None and not worker.embedded
        place = f"@{worker.name}" if provider.cli or rung.provider == LOCAL or has_own_keys else ""
        model = f"{rung}{place}"
        return cls(f"{rung.provider}{place}", model, f"{owner}{_SEPARATOR}{model}")


def state_key(name: str) -> str:
    return f"modelyard:breakers:state:{name}"


def failures_key(name: str) -> str:
    return f"modelyard:breakers:failures:{name}"


async def read_breakers(
    redis: RedisStore, window_s: float, caller: Caller | None
) -> dict[str, BreakerState]:
    """Each breaker that has had a failure since its last success, as it stands for `caller`.

    A member is not shown the unknown models that others have named. With no caller, those share
    one name, and a breaker is in the worst state that anybody meets.
    """
    unknown = set(await redis.client.zrange(UNKNOWN, 0, -1))
    found = sorted((await _states_by_owner(redis, window_s)).items())
    if caller:
        return {
            name: _as_met_by(caller, by_owner)
            for name, by_owner in found
            if caller.is_admin or caller.name in by_owner or name not in unknown
        }
    by_label = defaultdict[str, list[BreakerState]](list)
    for name, by_owner in found:
        label = f"{Rung.parse(name).provider}:{OTHER}" if name in unknown else name
        by_label[label] += by_owner.values()
    return {label: _worst(states) for label, states in by_label.items()}


def _as_met_by(caller: Caller, by_owner: dict[str, BreakerState]) -> BreakerState:
    """A breaker's state for one user. An admin is also told of one that is open only for others."""
    met = _worst([each for owner, each in by_owner.items() if owner in (_EVERYBODY, caller.name)])
    open_for = sorted(owner for owner, each in by_owner.items() if each.state == "open")
    if caller.is_admin and open_for and met.state != "open":
        return _worst(list(by_owner.values())).model_copy(update={"openFor": open_for})
    return met


def _worst(states: Sequence[BreakerState]) -> BreakerState:
    return BreakerState(
        state=max((each.state for each in states), key=_WORST_LAST.index, default="closed"),
        recentFailures=max((each.recentFailures for each in states), default=0),
    )


async def _states_by_owner(
    redis: RedisStore, window_s: float
) -> dict[str, dict[str, BreakerState]]:
    now_ms = await redis.now() * 1000
    names = await redis.client.zrangebyscore(TROUBLED, now_ms, "+inf")
    pipeline = redis.client.pipeline(transaction=False)
    for name in names:
        pipeline.hget(state_key(name), "open_until").exists(failures_key(name))
        pipeline.zcount(failures_key(name), now_ms - window_s * 1000, "+inf")
    replies = iter(await pipeline.execute())

    found: dict[str, dict[str, BreakerState]] = defaultdict(dict)
    for name, open_until, has_failed, recent in zip(names, replies, replies, replies, strict=True):
        if has_failed:  # the others only remember a 429's wait
            owner, _, guarded = name.rpartition(_SEPARATOR)
            state = _state_of(float(open_until or 0), now_ms)
            found[guarded][owner] = BreakerState(state=state, recentFailures=recent)
    return found


def _state_of(open_until: float, now_ms: float) -> Literal["closed", "open", "half-open"]:
    if open_until > now_ms:
        return "open"
    return "half-open" if open_until else "closed"
