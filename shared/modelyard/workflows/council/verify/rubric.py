"""The scores that members give to the work itself."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import get_args

from modelyard.catalog.council import Dimension
from modelyard.workflows.council.replies import Unreadable, number_in, own_object

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
RUBRIC_FORM = '"rubric_scores": {' + ", ".join(f'"{name}": N' for name in DIMENSIONS) + "}"

Scores = dict[Dimension, float | None]

# Polish cannot make up for being wrong: accuracy under the first caps the total at the second.
_ACCURACY_CAPS = ((5, 4.0), (7, 7.0))


def read_scores(reply: str, shown: str) -> Scores:
    written = {}
    with suppress(Unreadable):
        if isinstance(found := own_object(reply, "rubric_scores", shown)["rubric_scores"], dict):
            written = found
    return {name: number_in(written.get(name), 0, 10) for name in DIMENSIONS}


def mean_scores(given: Sequence[Scores]) -> Scores:
    """A dimension that nobody scored stays null."""
    means: Scores = {}
    for name in DIMENSIONS:
        values = [score for scores in given if (score := scores[name]) is not None]
        means[name] = round(fmean(values), 2) if values else None
    return means


def weighted_total(scores: Scores, weights: Mapping[Dimension, float]) -> float | None:
    known = {name: score for name, score in scores.items() if score is not None}
    if "accuracy" not in known:
        return None
    total = fmean(known.values(), [weights[name] for name in known])
    caps = (cap for bar, cap in _ACCURACY_CAPS if known["accuracy"] < bar)
    return round(min([total, *caps]), 2)
