"""`GET /metrics`, for Prometheus. It is read from shared state, so every replica says the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from modelyard.accounting.totals import TotalsKey
from modelyard.accounting.usage import UsageTotals
from modelyard.clients.local import LocalClient
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.runs import RUNNABLE
from modelyard.domain.stats import LATENCY_BOUNDS_MS
from modelyard.monitoring.monitor import ClusterState, Metrics

Labels = tuple[str, ...]

_OF_A_MODEL = ("provider", "model")
_UNSERVED = "none"


@dataclass(frozen=True)
class _Scrape:
    """Ready-made metrics, in the form of the collector that `generate_latest` takes."""

    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


async def metrics(request: Request) -> Response:
    """Attempts, latency, cost, queues, breakers and workers, in Prometheus's text form."""
    client: LocalClient = request.state.client
    state = await client.metrics()
    families = [
        *_attempts(state.totals),
        _latency(state.totals),
        *_workers_and_breakers(state.cluster),
        *_queues(state, client.context.catalog.providers),
    ]
    return Response(generate_latest(_Scrape(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _attempts(totals: Mapping[TotalsKey, UsageTotals]) -> Iterator[Metric]:
    attempts = Counter[Labels]()
    by_model = defaultdict[Labels, UsageTotals](UsageTotals)
    for key, usage in totals.items():
        model = Rung.parse(key.model)
        attempts[*model, key.outcome] += usage.attempts
        by_model[model] += usage

    tokens: dict[Labels, float] = {}
    for labels, usage in by_model.items():
        tokens[*labels, "input"] = usage.input_tokens
        tokens[*labels, "output"] = usage.output_tokens
    # Rounded, so that the order of the sum cannot make the counter dip.
    usd = {labels: round(usage.cost_usd, 9) for labels, usage in by_model.items()}
    unpriced = {labels: usage.unpriced_attempts for labels, usage in by_model.items()}
    yield _counter("attempts", "Calls to models.", (*_OF_A_MODEL, "outcome"), attempts)
    yield _counter("tokens", "Tokens sent and received.", (*_OF_A_MODEL, "direction"), tokens)
    yield _counter("cost_usd", "What the calls with a known price cost.", _OF_A_MODEL, usd)
    yield _counter("unpriced_attempts", "Calls with no known price.", _OF_A_MODEL, unpriced)


def _latency(totals: Mapping[TotalsKey, UsageTotals]) -> Metric:
    family = HistogramMetricFamily(
        "modelyard_attempt_duration_seconds", "How long calls took.", labels=_OF_A_MODEL
    )
    by_model = defaultdict(list)
    for key, usage in totals.items():
        by_model[Rung.parse(key.model)].append((key.slower_than_ms, usage))
    for model, parts in sorted(by_model.items()):
        buckets = [
            (
                str(ms / 1000),
                sum(usage.attempts for slower_than_ms, usage in parts if slower_than_ms < ms),
            )
            for ms in LATENCY_BOUNDS_MS
        ]
        whole = sum((usage for _, usage in parts), UsageTotals())
        family.add_metric(model, [*buckets, ("+Inf", whole.attempts)], whole.latency_ms / 1000)
    return family


def _workers_and_breakers(cluster: ClusterState | None) -> list[Metric]:
    redis_up = _gauge("redis_up", "Whether Redis answers.", (), {(): cluster is not None})
    if cluster is None:  # the rest is then unknown, which is not the same as zero
        return [redis_up]
    workers, breakers = cluster.workers, cluster.breakers
    serving = Counter[Labels](
        (provider,)
        for worker in workers
        for provider in (*worker.providers, *worker.clis, *([LOCAL] if worker.local else []))
    )
    is_open: dict[Labels, float] = {(name,): b.state == "open" for name, b in breakers.items()}
    return [
        redis_up,
        _gauge("workers", "Live workers.", (), {(): len(workers)}),
        _gauge("provider_workers", "Live workers that serve a provider.", ("provider",), serving),
        _gauge("breaker_open", "Whether a breaker is turning calls away.", ("breaker",), is_open),
    ]


def _queues(state: Metrics, known_providers: Iterable[str]) -> list[Metric]:
    # An idle queue reads 0, where a missing series would look like a broken scrape.
    providers = (*known_providers, _UNSERVED)
    steps = Counter[Labels](
        {(provider, status): 0 for provider in providers for status in RUNNABLE}
    )
    waits = defaultdict[Labels, float](float, {(provider,): 0.0 for provider in providers})
    for queue in state.queues:
        provider = queue.provider or _UNSERVED
        steps[provider, queue.status] += queue.count
        waits[provider,] = max(waits[provider,], queue.longest_wait_s)
    runs: dict[Labels, float] = {(status,): count for status, count in state.open_runs.items()}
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
