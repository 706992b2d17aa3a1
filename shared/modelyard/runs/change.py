"""One transaction, and the messages that it wants sent once it has committed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, select

from modelyard.catalog.schema import Rung, Runs
from modelyard.runs.model import RunEvent, Workflow
from modelyard.storage.tables import runs, steps

AnyRow = Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class Ticket:
    """What it takes to publish a step. The message itself carries only the ids."""

    run_id: str
    step_id: str
    phase_id: str | None
    position: int = 0
    urgent: bool = False
    rungs: tuple[Rung, ...] = ()
    times_sent: int = 1


@dataclass(frozen=True)
class PhaseRef:
    run_id: str
    id: str
    size: int


@dataclass
class Effects:
    opened: list[PhaseRef] = field(default_factory=list)
    to_run: list[Ticket] = field(default_factory=list)
    # Steps that were settled by something other than their own task, whose chord still counts them.
    to_report: list[Ticket] = field(default_factory=list)
    drained: list[PhaseRef] = field(default_factory=list)
    events: list[RunEvent] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    sql: Connection
    host: str
    limits: Runs
    workflows: Mapping[str, Workflow]
    effects: Effects = field(default_factory=Effects)

    def lock_run(self, run_id: str) -> AnyRow | None:
        # FOR NO KEY UPDATE, which does not hold up other transactions' foreign-key checks.
        locked = select(runs).where(runs.c.id == run_id).with_for_update(key_share=True)
        return self.sql.execute(locked).first()

    def announce(
        self, run: AnyRow, type: Literal["run", "phase", "step"], status: str, **about: Any
    ) -> None:
        counts = {"settled": run.steps_settled, "total": run.steps_total}
        event = RunEvent(run_id=run.id, type=type, status=status, **counts | about)
        self.effects.events.append(event)


TICKET_COLUMNS = (
    steps.c.run_id,
    steps.c.id,
    steps.c.phase_id,
    steps.c.position,
    steps.c.urgent,
    steps.c.walk,
    steps.c.times_sent,
)


def ticket_for(step: AnyRow) -> Ticket:
    rungs = tuple(Rung(*rung) for rung in step.walk["rungs"])
    return Ticket(
        step.run_id, step.id, step.phase_id, step.position, step.urgent, rungs, step.times_sent
    )


def is_step(run_id: str, step_id: str) -> ColumnElement[bool]:
    return (steps.c.run_id == run_id) & (steps.c.id == step_id)
