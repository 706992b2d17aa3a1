"""Read the state of the whole installation, for probes, reports and metrics."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection, literal, select

from modelyard.accounting.store import read_spend
from modelyard.accounting.totals import TotalsKey, catch_up_totals, totals_by_label
from modelyard.accounting.usage import UsageTotals
from modelyard.accounting.usage_buffer import UsageBuffer
from modelyard.base.errors import Unavailable
from modelyard.catalog.known_models import KnownModels
from modelyard.domain.callers import Caller
from modelyard.domain.rungs import GIT
from modelyard.domain.runs import RunStatus, StepStatus
from modelyard.domain.stats import BreakerState
from modelyard.domain.views import Spending, SpendReport
from modelyard.domain.workers import WorkerInfo
from modelyard.engine import backlog
from modelyard.gateway.admission import AdmissionControl
from modelyard.routing.stats import WINDOW, ModelStatsStore, Sample, Samples
from modelyard.storage.database import Database
from modelyard.storage.redis import TIMEOUT_S, RedisStore
from modelyard.storage.tables import attempts
from modelyard.workers.registry import WorkerRegistry

_ATTEMPTS_FOR_QUALITY = 20_000


@dataclass(frozen=True)
class QueueDepth:
    """Some runnable steps with one status. `provider` is None if no worker serves them."""

    provider: str | None
    status: StepStatus
    count: int
    longest_wait_s: float


@dataclass(frozen=True)
class ClusterState:
    """The live workers and the breakers, which only Redis knows."""

    workers: list[WorkerInfo]
    breakers: dict[str, BreakerState]


@dataclass(frozen=True)
class Metrics:
    """All that one scrape shows. `cluster` is None while Redis does not answer."""

    totals: dict[TotalsKey, UsageTotals]
    cluster: ClusterState | None
    queues: list[QueueDepth]
    open_runs: dict[RunStatus, int]


@dataclass(frozen=True)
class Monitor:
    """Reads health, statistics and metrics from SQL and Redis, so that every replica agrees."""

    database: Database
    redis: RedisStore
    registry: WorkerRegistry
    admission: AdmissionControl
    model_stats: ModelStatsStore
    usage: UsageBuffer

    @property
    def database_address(self) -> str:
        return self.database.address

    async def degraded(self) -> dict[str, str]:
        """Each part that is not working, and why."""
        faults = {}
        checks = {
            "database": self.database.read(lambda sql: sql.scalar(select(literal(1)))),
            "redis": self.redis.call(self.redis.client.ping),
        }
        for part, check in checks.items():
            try:
                await asyncio.wait_for(check, TIMEOUT_S)
            except Unavailable, TimeoutError:
                faults[part] = "does not answer"
        workers = [] if "redis" in faults else await self.registry.alive()
        refused = self.database.refuses_writes or any(each.cannot_store for each in workers)
        if refused and "database" not in faults:
            faults["storage"] = "refuses writes, so answers wait to be stored; is its disk full?"
        if "redis" not in faults and not workers:
            faults["workers"] = "none is alive, so steps stay queued"
        return faults

    async def breakers(self, caller: Caller) -> dict[str, BreakerState]:
        """The breakers as they stand for a caller, but for those of another user's worker."""
        others = tuple(
            f"@{worker.name}"
            for worker in self.registry.workers()
            if not (caller.is_admin or worker.takes_steps_of(caller.name))
        )
        states = await self.admission.breakers(caller)
        return {name: state for name, state in states.items() if not name.endswith(others)}

    async def samples(self, owner: str | None) -> Samples:
        """One user's recent attempts or everybody's, with the chats just served by this process."""
        await self.usage.flush()
        from_sql = partial(self.database.read, partial(_recent_samples, owner=owner))
        return await (from_sql() if owner else self.model_stats.samples(from_sql))

    async def spending(
        self, owner: str | None, since: str, models: Collection[str] | None
    ) -> SpendReport:
        report = await self.database.read(lambda sql: read_spend(sql, owner, since, models))
        report.by_model = _by_label(report.by_model, self.model_stats.known)
        return report

    async def metrics(self) -> Metrics:
        await catch_up_totals(self.database)
        totals = await totals_by_label(self.database, self.model_stats.known)
        cluster = None
        if await self.redis.best_effort(self.redis.client.ping):
            cluster = ClusterState(await self.registry.alive(), await self.admission.breakers(None))
        queues = [
            QueueDepth(self._provider_of(group), group.status, group.count, group.longest_wait_s)
            for group in await self.database.read(backlog.runnable_steps)
        ]
        return Metrics(totals, cluster, queues, await self.database.read(backlog.open_runs))

    def _provider_of(self, group: backlog.StepGroup) -> str | None:
        requirements = group.requirements
        if not group.rungs and requirements.location:
            return GIT if self.registry.serving(None, requirements) else None
        rung = self.registry.first_served(group.rungs, requirements)
        return rung.provider if rung else None


def _recent_samples(sql: Connection, owner: str | None) -> Samples:
    columns = attempts.c["model", "task_type", "outcome", "latency_ms", "cost_usd", "passed"]
    newest = select(*columns).order_by(attempts.c.started_at.desc()).limit(_ATTEMPTS_FOR_QUALITY)
    if owner:
        newest = newest.where(attempts.c.owner == owner)
    samples: Samples = defaultdict(list)
    for model, task_type, outcome, latency_ms, cost_usd, passed in sql.execute(newest).all():
        if len(kept := samples[model, task_type or ""]) < WINDOW:
            if passed is not None:
                kept.append(Sample.of_verdict(passed))
            kept.append(Sample(outcome, latency_ms, cost_usd))
    return samples


def _by_label(by_model: dict[str, Spending], known: KnownModels) -> dict[str, Spending]:
    """Spend by model. Of the unknown ones, the dearest and then the most used keep their names."""
    labels = known.labels({name: (of.cost_usd, of.succeeded) for name, of in by_model.items()})
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for name, spending in by_model.items():
        sums[labels[name]].update(spending.model_dump())
    return {label: Spending.model_validate(sums[label]) for label in sorted(sums)}
