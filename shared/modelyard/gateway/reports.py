"""What the gateway tells others about itself."""

from typing import Literal

from pydantic import BaseModel, Field

from modelyard.catalog.schema import GIT, LOCAL, Catalog, Rung
from modelyard.gateway.calls import Need
from modelyard.providers.inventory import LocalServer
from modelyard.providers.keys import KeySource


class Advert(BaseModel):
    name: str
    providers: list[str]
    key_sources: dict[str, KeySource] = Field(default_factory=dict)
    local: LocalServer | None = None
    host: str = ""
    clis: list[str] = Field(default_factory=list)
    repos: list[str] = Field(default_factory=list)
    # Whose its CLIs and repositories are; None if they are everybody's.
    owner: str | None = None
    # An embedded process takes everybody's other steps, and has checked each repository itself.
    embedded: bool = False
    sent_at: float = 0

    def takes_steps_of(self, user: str | None) -> bool:
        return self.embedded or self.is_open_to(user)

    def is_open_to(self, user: str | None) -> bool:
        return self.owner in (None, user)

    def serves(self, rung: Rung, need: Need) -> bool:
        if rung.provider == GIT or rung.provider in self.clis:
            place = need.place
            is_there = place is None or (
                place.host == self.host and (self.embedded or place.repo in self.repos)
            )
            return is_there and self.is_open_to(need.owner)
        if rung.provider == LOCAL:
            has_it = self.local is not None and self.local.model_for(rung.model) is not None
        else:
            has_it = rung.provider in self.providers
        return has_it and self.takes_steps_of(need.owner)


class BreakerState(BaseModel):
    state: Literal["closed", "open", "half-open"]
    recentFailures: int


def scope_of(catalog: Catalog, rung: Rung, worker: Advert) -> str:
    """Whose limits a call counts against. One host's server or CLI says nothing of another's."""
    if catalog.providers[rung.provider].cli:
        return f"{rung.provider}@{worker.host}"
    return f"{LOCAL}@{worker.name}" if rung.provider == LOCAL else rung.provider


def bucket_of(catalog: Catalog, rung: Rung, worker: Advert) -> str:
    """The name of the breaker that guards `rung`. Restarting a worker clears those of its own."""
    provider = catalog.providers[rung.provider]
    if provider.cli or rung.provider == LOCAL:
        return f"{rung.provider}@{worker.name}"
    return str(rung) if provider.breaker_per_model else rung.provider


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
