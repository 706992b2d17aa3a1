"""What a server says that it has."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from modelyard.domain.repos import RepoLocation
from modelyard.domain.rungs import GIT, LOCAL, Rung

KeySource = Literal["environment", "keychain", "none"]


class WorkerRequirements(NamedTuple):
    """What decides, besides a rung, which workers may take it. No owner means anybody's step."""

    owner: str | None = None
    location: RepoLocation | None = None


class ListedModel(BaseModel):
    id: str
    size_gb: float | None = None


class LocalServer(BaseModel):
    server: str
    url: str
    models: list[ListedModel]

    def model_for(self, wanted: str) -> str | None:
        return pick_model([model.id for model in self.models], wanted)


def chat_models(listed: Sequence[str]) -> list[str]:
    """Servers list their embedding models too, and only the name tells them apart."""
    return [id for id in listed if "embed" not in id.lower()]


def pick_model(listed: Sequence[str], wanted: str) -> str | None:
    """The listed id that `wanted` means; for an empty name, the first model that can chat."""
    if not wanted:
        return next(iter(chat_models(listed)), None)
    return next((id for id in listed if id in (wanted, f"{wanted}:latest")), None)


@dataclass(frozen=True)
class WorkerOptions:
    """Its host's CLIs and repositories are one user's, shared, or by default nobody's."""

    providers: Collection[str] | None = None
    repos: Collection[Path] = ()
    owner: str | None = None
    shared: bool = False


class WorkerInfo(BaseModel):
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

    def serves(self, rung: Rung, requirements: WorkerRequirements) -> bool:
        if rung.provider == GIT or rung.provider in self.clis:
            location = requirements.location
            is_there = location is None or (
                location.host == self.host and (self.embedded or location.repo in self.repos)
            )
            return is_there and self.is_open_to(requirements.owner)
        if rung.provider == LOCAL:
            has_it = self.local is not None and self.local.model_for(rung.model) is not None
        else:
            has_it = rung.provider in self.providers
        return has_it and self.takes_steps_of(requirements.owner)


class CheckResult(BaseModel):
    """One line of a check-up. `off` is something optional that is not set up."""

    subject: str
    status: Literal["ok", "off", "warning", "error"]
    detail: str
    remedy: str | None = None
