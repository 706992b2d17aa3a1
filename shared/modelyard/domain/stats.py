"""Statistics that are reported to users: breakers, models' recent results, and feedback."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, Field


class BreakerState(BaseModel):
    """A circuit breaker's state for the caller, and the number of failures in its window."""

    state: Literal["closed", "open", "half-open"]
    recentFailures: int
    openFor: list[str] = Field(
        default_factory=list,
        exclude_if=lambda users: not users,
        description="For an admin: the users for whom it is open, if it is not for the admin.",
    )


# The upper bounds of the latency histogram's buckets.
LATENCY_BOUNDS_MS = (250, 500, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 320_000)


class ModelStats(BaseModel):
    """A model's success rate, latency, cost and verification results over its recent attempts."""

    total: int
    successRate: float
    avgLatencyMs: int
    p50LatencyMs: int
    p95LatencyMs: int
    costUsd: float | None
    verdicts: int
    passRate: float | None


class ModelQuality(BaseModel):
    """A model's recent statistics, overall and for each task type."""

    overall: ModelStats
    byTaskType: dict[str, ModelStats]


class FeedbackCount(NamedTuple):
    """How many verdicts of one confidence have had feedback, and how many of those were upheld."""

    confidence: float
    upheld: int
    total: int
