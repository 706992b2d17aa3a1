"""What the gateway tells others about itself."""

from typing import Literal, NamedTuple

from pydantic import BaseModel


class BreakerState(BaseModel):
    state: Literal["closed", "open", "half-open"]
    recentFailures: int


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
