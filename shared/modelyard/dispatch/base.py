"""TODO."""

from dataclasses import dataclass, field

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
    run_id: str
    id: str
    size: int


@dataclass
class Outbox:
    opened: list[PhaseRef] = field(default_factory=list)
    to_run: list[StepMessage] = field(default_factory=list)
    # Steps that were settled by something other than their own task, whose chord still counts them.
    to_report: list[StepMessage] = field(default_factory=list)
    drained: list[PhaseRef] = field(default_factory=list)
    events: list[RunEvent] = field(default_factory=list)
