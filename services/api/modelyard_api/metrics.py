"""`GET /metrics`, for Prometheus. It is read from shared state, so every replica says the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from modelyard.accounting.totals import (
    LATENCY_BOUNDS_MS,
    NANOS_PER_USD,
    AttemptTotal,
    add_batch,
    read_totals,
)
from modelyard.app.build import Service
from modelyard.base.errors import Forbidden
from modelyard.clients.local import LocalClient
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.engine import backlog

Labels = tuple[str, ...]

_OF_A_MODEL = ("provider", "model")
_UNSERVED = "none"


@dataclass(frozen=True)
class _Scrape:
    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


async def metrics(request: Request) -> Response:
    """Attempts, latency, cost, queues, breakers and workers, in Prometheus's text form."""
    client: LocalClient = request.state.client
    if not client.caller.is_admin:
        raise Forbidden("the metrics are for admins; ask one for a token")
    service = client.service
    while await service.database.write(add_batch, "bulk"):
        pass
    totals = await service.database.read(read_totals)
    families = [
        *_attempts(totals),
        _latency(totals),
        *await _workers_and_breakers(service),
        *await _queues(service),
    ]
    return Response(generate_latest(_Scrape(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _attempts(totals: Sequence[AttemptTotal]) -> Iterator[Metric]:
    attempts, tokens, unpriced = Counter[Labels](), Counter[Labels](), Counter[Labels]()
    nanos = defaultdict[Labels, float](float)
    for total in totals:
        model = Rung.parse(total.model)
        attempts[*model, total.outcome] += total.attempts
        tokens[*model, "input"] += total.input_tokens
        tokens[*model, "output"] += total.output_tokens
        unpriced[model] += total.unpriced_attempts
        nanos[model] += total.cost_nanos
    usd = {model: amount / NANOS_PER_USD for model, amount in nanos.items()}
    yield _counter("attempts", "Calls to models.", (*_OF_A_MODEL, "outcome"), attempts)
    yield _counter("tokens", "Tokens sent and received.", (*_OF_A_MODEL, "direction"), tokens)
    yield _counter("cost_usd", "What the calls with a known price cost.", _OF_A_MODEL, usd)
    yield _counter("unpriced_attempts", "Calls with no known price.", _OF_A_MODEL, unpriced)


def _latency(totals: Sequence[AttemptTotal]) -> Metric:
    family = HistogramMetricFamily(
        "modelyard_attempt_duration_seconds", "How long calls took.", labels=_OF_A_MODEL
    )
    by_model = defaultdict(list)
    for total in totals:
        by_model[Rung.parse(total.model)].append(total)
    for model, own in sorted(by_model.items()):
        buckets = [
            (str(ms / 1000), sum(total.attempts for total in own if total.slower_than_ms < ms))
            for ms in LATENCY_BOUNDS_MS
        ]
        buckets.append(("+Inf", sum(total.attempts for total in own)))
        family.add_metric(model, buckets, sum(total.latency_ms for total in own) / 1000)
    return family


async def _workers_and_breakers(service: Service) -> list[Metric]:
    answers = bool(await service.redis.best_effort(service.redis.client.ping))
    redis_up = _gauge("redis_up", "Whether Redis answers.", (), {(): answers})
    if not answers:  # the rest is then unknown, which is not the same as zero
        return [redis_up]
    workers = await service.workers(alive=True)
    serving = Counter[Labels](
        (provider,)
        for worker in workers
        for provider in (*worker.providers, *worker.clis, *([LOCAL] if worker.local else []))
    )
    breakers = await service.admission.breakers()
    is_open: dict[Labels, float] = {(name,): b.state == "open" for name, b in breakers.items()}
    return [
        redis_up,
        _gauge("workers", "Live workers.", (), {(): len(workers)}),
        _gauge("provider_workers", "Live workers that serve a provider.", ("provider",), serving),
        _gauge("breaker_open", "Whether a breaker is turning calls away.", ("breaker",), is_open),
    ]


async def _queues(service: Service) -> list[Metric]:
    # An idle queue reads 0, where a missing series would look like a broken scrape.
    providers = (*service.catalog.providers, _UNSERVED)
    steps = Counter[Labels]({(p, s): 0 for p in providers for s in backlog.RUNNABLE_STEPS})
    waits = defaultdict[Labels, float](float, {(provider,): 0.0 for provider in providers})
    for group in await service.database.read(backlog.runnable_steps):
        rung = service.registry.first_served(group.rungs, group.requirements)
        provider = rung.provider if rung else _UNSERVED
        steps[provider, group.status] += group.count
        waits[provider,] = max(waits[provider,], group.longest_wait_s)
    open_runs = await service.database.read(backlog.open_runs)
    runs: dict[Labels, float] = {(status,): count for status, count in open_runs.items()}
    return [
        _gauge("runs", "Runs that have not ended.", ("status",), runs),
        _gauge("steps", "Steps whose dependencies are met.", ("provider", "status"), steps),
        _gauge("queue_age_seconds", "The longest wait for a worker.", ("provider",), waits),
    ]


def _counter(name: str, about: str, labels: Labels, values: Mapping[Labels, float]) -> Metric:
    return _filled(CounterMetricFamily(f"modelyard_{name}", about, labels=labels), values)


def _gauge(name: str, about: str, labels: Labels, values: Mapping[Labels, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"modelyard_{name}", about, labels=labels), values)


def _filled(
    family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Labels, float]
) -> Metric:
    for labels, value in sorted(values.items()):
        family.add_metric(labels, value)
    return family
