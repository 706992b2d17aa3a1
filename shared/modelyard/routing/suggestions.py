"""Where a team's own figures favour another model than its table does. It changes nothing."""

from collections.abc import Iterator, Mapping
from math import sqrt
from typing import Literal, NamedTuple

from pydantic import BaseModel

from modelyard.catalog.chains import resolve
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import CALLER, Rung
from modelyard.domain.stats import ModelQuality, ModelStats
from modelyard.domain.tasks import Band, TaskType

_FEWEST_SAMPLES = 10
_Z = 1.96


class Suggestion(BaseModel):
    task_type: TaskType
    bands: list[Band]
    current: str
    suggested: str
    reason: str
    remedy: str


class _Rate(NamedTuple):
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
        figures = {
            model: each.byTaskType[task_type]
            for model, each in quality.items()
            if task_type in each.byTaskType
        }
        in_use = {band: _in_use(catalog, name, figures) for band, name in row.items()}
        for current in dict.fromkeys(filter(None, in_use.values())):
            if better := _better_than(figures[current], figures):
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


def _in_use(catalog: Catalog, name: str, figures: Mapping[str, ModelStats]) -> str | None:
    """The first rung of a cell that has been getting its work."""
    for rung in resolve(catalog, name):
        if rung.provider == CALLER:
            break
        if used := [model for model in figures if rung.covers(Rung.parse(model))]:
            return used[0]
    return None


def _better_than(current: ModelStats, figures: Mapping[str, ModelStats]) -> tuple[str, str] | None:
    # Answering more often is no gain if the answers are worse, nor the other way round.
    rivals = {
        model: each
        for model, each in figures.items()
        if not (_passes(current).beats(_passes(each)) or _answers(current).beats(_answers(each)))
    }
    for rate, did in ((_passes, "passed verification"), (_answers, "answered")):
        if better := {
            m: rate(each) for m, each in rivals.items() if rate(each).beats(rate(current))
        }:
            model = max(better, key=lambda model: better[model].bound(-1))
            return model, f"{did} in {better[model]} tries, against {rate(current)}"
    return None


def _passes(figures: ModelStats) -> _Rate:
    return _Rate(figures.passRate or 0.0, figures.verdicts)


def _answers(figures: ModelStats) -> _Rate:
    return _Rate(figures.successRate, figures.total)
