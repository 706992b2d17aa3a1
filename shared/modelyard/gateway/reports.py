"""What the gateway tells others about itself."""

from typing import Literal

from pydantic import BaseModel, Field

from modelyard.catalog.schema import LOCAL, Catalog, Rung
from modelyard.providers.inventory import LocalServer
from modelyard.providers.keys import KeySource


class Advert(BaseModel):
    name: str
    providers: list[str]
    key_sources: dict[str, KeySource] = Field(default_factory=dict)
    local: LocalServer | None = None
    sent_at: float = 0

    def serves(self, rung: Rung) -> bool:
        if rung.provider == LOCAL:
            return self.local is not None and self.local.model_for(rung.model) is not None
        return rung.provider in self.providers


class BreakerState(BaseModel):
    state: Literal["closed", "open", "half-open"]
    recentFailures: int


def scope_of(rung: Rung, worker: str) -> str:
    """Whose limits a call counts against. One host's local server says nothing of another's."""
    return f"{LOCAL}@{worker}" if rung.provider == LOCAL else rung.provider


def bucket_of(catalog: Catalog, rung: Rung, worker: str) -> str:
    """The name of the breaker that guards `rung`."""
    per_model = catalog.providers[rung.provider].breaker_per_model
    return str(rung) if per_model else scope_of(rung, worker)


class Figures(BaseModel):
    total: int
    successRate: float
    avgLatencyMs: int
    p50LatencyMs: int
    p95LatencyMs: int
    costUsd: float | None
    verdicts: int
    passRate: float | None


class ModelQuality(BaseModel):
    overall: Figures
    byTaskType: dict[str, Figures]


class Finding(BaseModel):
    """One line of a check-up. `off` is something optional that is not set up."""

    subject: str
    status: Literal["ok", "off", "warning", "error"]
    detail: str
    remedy: str | None = None
