"""The interface of a dispatcher, and the messages that it is given."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from modelyard.domain.rungs import Rung
from modelyard.domain.runs import RunEvent
from modelyard.domain.workers import WorkerRequirements


@dataclass(frozen=True)
class StepMessage:
    """What it takes to publish a step. The message itself carries only the ids."""

    run_id: str
    step_id: str
    phase_id: str | None
    position: int = 0
    interactive: bool = False
    rungs: tuple[Rung, ...] = ()
    times_sent: int = 1
    requirements: WorkerRequirements = field(default_factory=WorkerRequirements)


@dataclass(frozen=True)
class PhaseRef:
    """A phase's ids and its number of steps, which is what it takes to open or close its chord."""

    run_id: str
    id: str
    size: int


@dataclass
class Outbox:
    """What a transaction wants sent once it has committed."""

    opened: list[PhaseRef] = field(default_factory=list)
    to_run: list[StepMessage] = field(default_factory=list)
    # Steps that were settled by something other than their own task, whose chord still counts them.
    to_report: list[StepMessage] = field(default_factory=list)
    # Phases whose last step has settled.
    drained: list[PhaseRef] = field(default_factory=list)
    events: list[RunEvent] = field(default_factory=list)


class Dispatcher(Protocol):
    """Carries steps to whatever runs them. It may lose or repeat one: the sweep makes up for it."""

    def dispatch(self, outbox: Outbox) -> None:
        """Send a committed transaction's steps and phases on their way, without waiting."""

    def add_providers(self, worker: str, providers: Iterable[str]) -> None:
        """Have a running worker also take the steps for these providers."""

    async def aclose(self) -> None: ...
