"""How each model has done lately, by task type.

modelyard:quality:MODEL|TYPE  a list of the newest samples, as JSON
modelyard:quality             the set of those lists' names
modelyard:quality-built       present once the lists have been filled from the record
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from modelyard.gateway.calls import Attempt
from modelyard.gateway.reports import Figures, ModelQuality
from modelyard.storage.volatile import Volatile

WINDOW = 200
_LISTS = "modelyard:quality"
_BUILT = "modelyard:quality-built"


class Sample(NamedTuple):
    succeeded: bool
    latency_ms: int
    cost_usd: float | None


class Quality:
    def __init__(self, volatile: Volatile, *, shared: bool) -> None:
        """Samples that other processes cannot add to are not kept up, but rebuilt when read."""
        self._volatile = volatile
        self._shared = shared

    async def record(self, attempt: Attempt) -> None:
        if self._shared:
            await self._volatile.attempt(lambda: self._add([attempt], replace=False))

    async def is_built(self) -> bool:
        exists = self._volatile.redis.exists
        return self._shared and bool(await self._volatile.require(lambda: exists(_BUILT)))

    async def rebuild(self, attempts: Iterable[Attempt]) -> None:
        """Replace the samples with those of `attempts`, given oldest first."""
        await self._volatile.require(lambda: self._add(attempts, replace=True))

    async def report(self) -> dict[str, ModelQuality]:
        by_model: dict[str, dict[str, list[Sample]]] = defaultdict(dict)
        for name, entries in (await self._volatile.require(self._read)).items():
            model, _, task_type = name.removeprefix(f"{_LISTS}:").rpartition("|")
            if entries:
                by_model[model][task_type] = [Sample(*json.loads(entry)) for entry in entries]
        return {
            model: ModelQuality(
                overall=_figures([sample for samples in types.values() for sample in samples]),
                byTaskType={name: _figures(samples) for name, samples in types.items() if name},
            )
            for model, types in by_model.items()
        }

    async def _add(self, attempts: Iterable[Attempt], *, replace: bool) -> None:
        lists = defaultdict(list)
        for attempt in attempts:
            if attempt.outcome != "cancelled":
                sample = Sample(attempt.outcome == "ok", attempt.latency_ms, attempt.cost_usd)
                lists[f"{_LISTS}:{attempt.model}|{attempt.task_type or ''}"].append(sample)
        pipeline = self._volatile.redis.pipeline(transaction=replace)
        if replace:
            pipeline.delete(_LISTS, *lists).set(_BUILT, 1)
        for name, samples in lists.items():
            pipeline.rpush(name, *map(json.dumps, samples[-WINDOW:]))
            pipeline.ltrim(name, -WINDOW, -1).sadd(_LISTS, name)
        await pipeline.execute()

    async def _read(self) -> dict[str, list[str]]:
        names = sorted(await self._volatile.redis.smembers(_LISTS))
        pipeline = self._volatile.redis.pipeline(transaction=False)
        for name in names:
            pipeline.lrange(name, 0, -1)
        return dict(zip(names, await pipeline.execute(), strict=True))


def _figures(samples: list[Sample]) -> Figures:
    # A refusal comes back at once, and would make a failing model look fast.
    timed = [sample for sample in samples if sample.succeeded] or samples
    latencies = sorted(sample.latency_ms for sample in timed)
    costs = [sample.cost_usd for sample in samples if sample.cost_usd is not None]
    return Figures(
        total=len(samples),
        successRate=round(fmean(sample.succeeded for sample in samples), 3),
        avgLatencyMs=round(fmean(latencies)),
        p50LatencyMs=latencies[len(latencies) // 2],
        p95LatencyMs=latencies[len(latencies) * 95 // 100],
        costUsd=round(sum(costs), 8) if len(costs) == len(samples) or any(costs) else None,
    )
