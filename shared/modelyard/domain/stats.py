"""What the gateway tells others about itself."""

from typing import Literal, NamedTuple

from pydantic import BaseModel


class BreakerState(BaseModel):
    state: Literal["closed", "open", "half-open"]
    recentFailures: int


# The upper bounds of the latency histogram's buckets.
LATENCY_BOUNDS_MS = (250, 500, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 320_000)


class ModelStats(BaseModel):
    total: int
    successRate: float
    avgLatencyMs: int
    p50LatencyMs: int
    p95LatencyMs: int
    costUsd: float | None
    verdicts: int
    passRate: float | None


class ModelQuality(BaseModel):
    overall: ModelStats
    byTaskType: dict[str, ModelStats]


class FeedbackCount(NamedTuple):
    confidence: float
    upheld: int
    total: int
