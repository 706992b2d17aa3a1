"""What a worker serves, what a step requires of one, and the results of provider checks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from modelyard.domain.repos import RepoLocation
from modelyard.domain.rungs import LOCAL, Rung

KeySource = Literal["environment", "keychain", "none"]

# For each of the two requests that a probe makes to a provider.
PROBE_TIMEOUT_S = 8.0


class WorkerRequirements(NamedTuple):
    """What limits the workers that may take a step, besides the rung that it is at."""

    # The user whose step it is. None stands for a user who owns no worker.
    owner: str | None = None
    location: RepoLocation | None = None
    # The name of the only worker that will do.
    worker: str | None = None


class ProviderProbe(BaseModel):
    """A step in which one worker checks its own providers, at no cost."""

    kind: Literal["probe"] = "probe"
    worker: str

    @property
    def model(self) -> str:
        """What is shown for this step where others show a model."""
        return "probe"


class ListedModel(BaseModel):
    """A model in a server's list of models."""

    id: str
    size_gb: float | None = None


class LocalServer(BaseModel):
    """A local model server that was found, such as Ollama, and the models that it lists."""

    server: str
    url: str
    models: list[ListedModel]

    def model_for(self, wanted: str) -> str | None:
        return pick_model([model.id for model in self.models], wanted)


def chat_models(listed: Sequence[str]) -> list[str]:
    """The ids that are not of embedding models, which only their names tell apart."""
    return [model for model in listed if "embed" not in model.lower()]


def pick_model(listed: Sequence[str], wanted: str) -> str | None:
    """The listed id that `wanted` means; for an empty name, the first model that can chat."""
    if not wanted:
        return next(iter(chat_models(listed)), None)
    return next((model for model in listed if model in (wanted, f"{wanted}:latest")), None)


@dataclass(frozen=True)
class WorkerOptions:
    """A worker's command-line options: providers, repositories, and who may use them.

    Its machine's CLIs and repositories are one user's, shared, or by default nobody's.
    """

    providers: Collection[str] | None = None
    repos: Collection[Path] = ()
    owner: str | None = None
    shared: bool = False


class WorkerInfo(BaseModel):
    """A worker's entry in the registry: what it serves, and for whom."""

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
    # Whether the database has just refused one of its writes, as it does on a full disk.
    cannot_store: bool = False
    sent_at: float = 0

    def takes_steps_of(self, user: str | None) -> bool:
        return self.embedded or self.is_open_to(user)

    def is_open_to(self, user: str | None) -> bool:
        """Whether `user` may use this worker's agent CLIs and repositories."""
        return self.owner in (None, user)

    def meets(self, requirements: WorkerRequirements) -> bool:
        """Whether the step may use this worker's machine: its agent CLIs and its repositories."""
        owner, location, name = requirements
        has_repo = location is None or (
            location.host == self.host and (self.embedded or location.repo in self.repos)
        )
        return has_repo and self.is_open_to(owner) and name in (None, self.name)

    def serves(self, rung: Rung, requirements: WorkerRequirements) -> bool:
        """Whether this worker can call `rung` for a step with these requirements."""
        if rung.provider in self.clis:
            return self.meets(requirements)
        if rung.provider == LOCAL:
            has_it = self.local is not None and self.local.model_for(rung.model) is not None
        else:
            has_it = rung.provider in self.providers
        return has_it and self.takes_steps_of(requirements.owner)


class CheckResult(BaseModel):
    """The result of one of the doctor's checks. `off` is something optional that is not set up."""

    subject: str
    status: Literal["ok", "off", "warning", "error"]
    detail: str
    remedy: str | None = None


class ProbeResults(BaseModel):
    """What a provider probe found, and the digests of the worker's config."""

    findings: list[CheckResult]
    config: dict[str, str] = Field(default_factory=dict)
