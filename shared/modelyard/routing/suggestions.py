"""Suggest changes to the routing table where a team's own statistics favour another model."""

from collections.abc import Iterator, Mapping
from math import sqrt
from typing import Literal, NamedTuple

from pydantic import BaseModel

from modelyard.catalog.chains import resolve
from modelyard.catalog.known_models import OTHER
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import CALLER, Rung
from modelyard.domain.stats import ModelQuality, ModelStats
from modelyard.domain.tasks import Band, TaskType

_FEWEST_SAMPLES = 10
_Z = 1.96


class Suggestion(BaseModel):
    """A proposed change to the routing table, with its evidence. It is never applied by itself."""

    task_type: TaskType
    bands: list[Band]
    current: str
    suggested: str
    reason: str
    remedy: str


class _Rate(NamedTuple):
    """A share of successes, and the number of tries that it is a share of."""

    share: float
    tries: int

    def bound(self, side: Literal[-1, 1]) -> float:
        """An end of the 95% Wilson interval, so that a lucky streak suggests nothing."""
        share, tries = self
        spread = _Z * sqrt(share * (1 - share) / tries + (_Z / (2 * tries)) ** 2)
        return (share + _Z**2 / (2 * tries) + side * spread) / (1 + _Z**2 / tries)

    def beats(self, other: _Rate) -> bool:
        return min(self.tries, other.tries) >= _FEWEST_SAMPLES and self.bound(-1) > other.bound(1)

    def __str__(self) -> str:
        return f"{self.share:.0%} of {self.tries}"


def suggestions(catalog: Catalog, quality: Mapping[str, ModelQuality]) -> Iterator[Suggestion]:
    for task_type, row in catalog.routing.table.items():
        stats = {
            model: each.byTaskType[task_type]
            for model, each in quality.items()
            if task_type in each.byTaskType and Rung.parse(model).model != OTHER
        }
        in_use = {band: _in_use(catalog, name, stats) for band, name in row.items()}
        for current in dict.fromkeys(filter(None, in_use.values())):
            if better := _better_than(stats[current], stats):
                model, reason = better
                bands = [band for band, used in in_use.items() if used == current]
                cells = ", ".join(f'{band} = "{model}"' for band in bands)
                yield Suggestion(
                    task_type=task_type,
                    bands=bands,
                    current=current,
                    suggested=model,
                    reason=f"on {task_type} work {model} {reason} for {current}",
                    remedy=f"under [routing.table.{task_type}] in the config file, set {cells}",
                )


def _in_use(catalog: Catalog, name: str, stats: Mapping[str, ModelStats]) -> str | None:
    """The first rung of a cell that has been getting its work."""
    for rung in resolve(catalog, name):
        if rung.provider == CALLER:
            break
        if used := [model for model in stats if rung.covers(Rung.parse(model))]:
            return used[0]
    return None


def _better_than(current: ModelStats, stats: Mapping[str, ModelStats]) -> tuple[str, str] | None:
    """The best model that clearly beats `current`, and the evidence for that."""
    # Answering more often is no gain if the answers are worse, nor the other way round.
    rivals = {
        model: each
        for model, each in stats.items()
        if not (_passes(current).beats(_passes(each)) or _answers(current).beats(_answers(each)))
    }
    for rate, did in ((_passes, "passed verification"), (_answers, "answered")):
        rates = {model: rate(each) for model, each in rivals.items()}
        better = {model: each for model, each in rates.items() if each.beats(rate(current))}
        if better:
            model = max(better, key=lambda model: better[model].bound(-1))
            return model, f"{did} in {better[model]} tries, against {rate(current)}"
    return None


def _passes(stats: ModelStats) -> _Rate:
    return _Rate(stats.passRate or 0.0, stats.verdicts)


def _answers(stats: ModelStats) -> _Rate:
    return _Rate(stats.successRate, stats.total)
