"""The routing table: a model for each task type and band of complexity."""

from collections.abc import Mapping
from typing import Literal, get_args

from modelyard.routing.vocabulary import TaskType

Band = Literal["trivial", "simple", "moderate", "hard", "extreme"]
Table = Mapping[TaskType, Mapping[Band, str]]

BANDS: tuple[Band, ...] = get_args(Band)


def band_of(complexity: int) -> Band:
    """0-2 is trivial; each further band takes two points."""
    return BANDS[max(0, complexity - 1) // 2]
