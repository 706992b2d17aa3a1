"""What routing knows about a task: its type, its complexity, and the band that this falls in."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

TaskType = Literal[
    "docs",
    "code",
    "test",
    "refactor",
    "script",
    "debug",
    "security",
    "architecture",
    "research",
    "orchestration",
]

Band = Literal["trivial", "simple", "moderate", "hard", "extreme"]

BANDS: tuple[Band, ...] = get_args(Band)


class Features(BaseModel):
    """The four parts of a complexity score, each from 0 to 1; or the weight of each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    lexical: float
    semantic: float
    scope: float
    uncertainty: float


DEFAULT_WEIGHTS = Features(lexical=0.20, semantic=0.35, scope=0.25, uncertainty=0.20)


class Assessment(BaseModel):
    """What a task is and how hard it is, judged from its text alone."""

    model_config = ConfigDict(frozen=True)

    task_type: TaskType
    complexity: int
    features: Features
    indicators: tuple[str, ...]
    intent: str | None
    intent_role: str | None


def band_of(complexity: int) -> Band:
    """The band of a complexity score: 0-2 is trivial, and each further band takes two points."""
    return BANDS[max(0, complexity - 1) // 2]
