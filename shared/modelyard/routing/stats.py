"""How each model has done lately, by task type.

modelyard:quality:MODEL|TYPE  a list of the newest samples, as JSON
modelyard:quality             the set of those lists' names
modelyard:quality-built       present while the lists hold all the recent samples

Callers can make up ids, so Redis holds only known models. Once there are others, reports read SQL.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable
from statistics import fmean
from typing import NamedTuple, Self

from modelyard.catalog.known_models import KnownModels
from modelyard.domain.calls import LOST, Attempt, AttemptVerdict
from modelyard.domain.stats import ModelQuality, ModelStats
from modelyard.storage.redis import RedisStore

WINDOW = 200
_LISTS = "modelyard:quality"
_BUILT = "modelyard:quality-built"
_PASSED = "passed"
_NOT_PASSED = "not_passed"
# Verdicts, and attempts that say nothing of how well a model does.
_NOT_CALLS = (_PASSED, _NOT_PASSED, "cancelled", LOST, "limit_too_high", "limit_misnamed")


class Sample(NamedTuple):
    """An attempt's outcome, or a verdict on an answer."""

    outcome: str
    latency_ms: int = 0
    cost_usd: float | None = None

    @classmethod
    def of(cls, event: Attempt | AttemptVerdict) -> Self:
        if isinstance(event, AttemptVerdict):
            return cls.of_verdict(event.passed)
        return cls(event.outcome, event.latency_ms, event.cost_usd)

    @classmethod
    def of_verdict(cls, passed: bool) -> Self:
        return cls(_PASSED if passed else _NOT_PASSED)


# By model and task type, newest first.
Samples = dict[tuple[str, str], list[Sample]]


class ModelStatsStore:
    """Keeps each model's recent samples in Redis.

    Unless Redis is `shared`, other processes could not add to it, so each report reads SQL instead.
    """

    def __init__(self, redis: RedisStore, known: KnownModels, *, shared: bool) -> None:
        self._redis = redis
        self.known = known
        self._shared = shared

    async def record(self, events: Iterable[Attempt | AttemptVerdict]) -> None:
        """Add attempts and verdicts, which are given oldest first."""
        if not self._shared:
            return
        samples: Samples = defaultdict(list)
        for event in reversed(list(events)):
            if len(kept := samples[event.model, event.task_type or ""]) < WINDOW:
                kept.append(Sample.of(event))
        if samples:
            await self._redis.best_effort(lambda: self._add(samples, replace=False))

    async def samples(self, from_sql: Callable[[], Awaitable[Samples]]) -> Samples:
        """Everybody's recent samples. `from_sql` gives them if Redis does not have them."""
        samples = await self._redis.best_effort(self._read) if self._shared else None
        if samples is None:
            samples = await from_sql()
            if self._shared and all(model in self.known for model, _ in samples):
                await self._redis.best_effort(lambda: self._add(samples, replace=True))
        return samples

    async def _add(self, samples: Samples, *, replace: bool) -> None:
        lists = {
            f"{_LISTS}:{model}|{task_type}": found
            for (model, task_type), found in samples.items()
            if model in self.known
        }
        pipeline = self._redis.client.pipeline(transaction=replace)
        if replace:
            pipeline.delete(_LISTS, *lists).set(_BUILT, 1)
        elif len(lists) < len(samples):
            pipeline.delete(_BUILT)
        for name, found in lists.items():
            pipeline.lpush(name, *map(json.dumps, reversed(found)))
            pipeline.ltrim(name, 0, WINDOW - 1).sadd(_LISTS, name)
        await pipeline.execute()

    async def _read(self) -> Samples | None:
        redis = self._redis.client
        if not await redis.exists(_BUILT):
            return None
        names = list(await redis.smembers(_LISTS))
        pipeline = redis.pipeline(transaction=False)
        for name in names:
            pipeline.lrange(name, 0, -1)
        samples: Samples = {}
        for name, entries in zip(names, await pipeline.execute(), strict=True):
            model, _, task_type = name.removeprefix(f"{_LISTS}:").rpartition("|")
            samples[model, task_type] = [Sample(*e) for e in json.loads(f"[{','.join(entries)}]")]
        return samples


def quality_of(samples: Samples, known: KnownModels) -> dict[str, ModelQuality]:
    """Each model's statistics. Of the unknown ones, those that answer most keep their names."""
    answers: Counter[str] = Counter()
    for (model, _), found in samples.items():
        answers[model] += sum(sample.outcome == "ok" for sample in found)
    labels = known.labels({model: (count,) for model, count in answers.items()})

    by_model: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for (model, task_type), found in sorted(samples.items()):
        if any(map(_is_a_call, found)):
            by_model[labels[model]][task_type] += found
    return {
        model: ModelQuality(
            overall=_stats_of([*found for found in types.values()]),
            byTaskType={name: _stats_of(found) for name, found in types.items() if name},
        )
        for model, types in by_model.items()
    }


def _is_a_call(sample: Sample) -> bool:
    return sample.outcome not in _NOT_CALLS


def _stats_of(samples: list[Sample]) -> ModelStats:
    calls = list(filter(_is_a_call, samples))
    answered = [call for call in calls if call.outcome == "ok"]
    # A refusal comes back at once, and would make a failing model look fast.
    latencies = sorted(call.latency_ms for call in answered or calls)
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    verdicts = [s.outcome == _PASSED for s in samples if s.outcome in (_PASSED, _NOT_PASSED)]
    return ModelStats(
        total=len(calls),
        successRate=round(len(answered) / len(calls), 3),
        avgLatencyMs=round(fmean(latencies)),
        p50LatencyMs=latencies[len(latencies) // 2],
        p95LatencyMs=latencies[len(latencies) * 95 // 100],
        costUsd=round(sum(costs), 8) if len(costs) == len(calls) or any(costs) else None,
        verdicts=len(verdicts),
        passRate=round(fmean(verdicts), 3) if verdicts else None,
    )
