"""One transaction, and the messages that it wants sent once it has committed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from sqlalchemy import Connection, Row, bindparam, select, update

from modelyard.catalog.schema import Rung, Runs
from modelyard.gateway.calls import Need, Walk
from modelyard.runs.model import Json, RunEvent, RunStatus, SettledStep, StepResult
from modelyard.runs.workflow import Workflow
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import runs, steps

T = TypeVar("T")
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
    need: Need = field(default_factory=Need)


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


@dataclass
class Run:
    """A run's row. Under `Change.lock_run` it may be altered, and is written back once."""

    id: str
    kind: str
    owner: str
    host: str
    urgent: bool
    status: RunStatus
    error: Json | None
    steps_total: int
    steps_settled: int
    cost_usd: float
    unpriced_attempts: int
    max_cost_usd: float | None
    idempotency_key: str | None
    deadline_s: float
    deadline_at: float
    finished_at: float | None
    now: float  # the database's clock when the row was read

    @property
    def age_s(self) -> float:
        """The time since it was started, or last resumed."""
        return self.now - (self.deadline_at - self.deadline_s)


RUN_COLUMNS = (*(runs.c[each.name] for each in fields(Run)[:-1]), NOW.label("now"))
TICKET_COLUMNS = (
    *(steps.c.run_id, steps.c.id, steps.c.phase_id, steps.c.position),
    *(steps.c.urgent, steps.c.walk, steps.c.times_sent, steps.c.owner),
)

# Statements that run for every step are built once: building one costs more than running it.
THE_RUN = runs.c.id == bindparam("run")
STEPS_OF_THE_RUN = steps.c.run_id == bindparam("run")
THE_STEP = STEPS_OF_THE_RUN & (steps.c.id == bindparam("step"))
# These two set whichever columns their parameters name.
UPDATE_STEP = update(steps).where(THE_STEP)
_UPDATE_RUN = update(runs).where(THE_RUN)
# FOR NO KEY UPDATE, which does not hold up other transactions' foreign-key checks.
_LOCK_RUN = select(*RUN_COLUMNS).where(THE_RUN).with_for_update(key_share=True)


@dataclass(frozen=True)
class Change:
    sql: Connection
    host: str
    limits: Runs
    workflows: Mapping[str, Workflow]
    effects: Effects = field(default_factory=Effects)
    _locked: dict[str, tuple[Run, AnyRow]] = field(default_factory=dict)

    def apply(self, work: Callable[["Change"], T]) -> T:
        value = work(self)
        for run, before in self._locked.values():
            if altered := {k: v for k, v in vars(run).items() if v != getattr(before, k)}:
                self.sql.execute(_UPDATE_RUN, {"run": run.id, **altered})
        return value

    def lock_run(self, run_id: str) -> Run | None:
        if run_id not in self._locked:
            if (row := self.sql.execute(_LOCK_RUN, {"run": run_id}).first()) is None:
                return None
            self._locked[run_id] = (Run(*row), row)
        return self._locked[run_id][0]

    def announce(
        self, run: Run, type: Literal["run", "phase", "step"], status: str, **about: Any
    ) -> None:
        counts = {"settled": run.steps_settled, "total": run.steps_total}
        event = RunEvent(run_id=run.id, type=type, status=status, **counts | about)
        self.effects.events.append(event)


SETTLED_STEP_COLUMNS = (steps.c.id, steps.c.status, steps.c.title, steps.c.model, steps.c.result)


def settled_step(step: AnyRow) -> SettledStep:
    result = StepResult.model_validate(step.result or {"model": step.model})
    return SettledStep(step.id, step.status, result, step.title)


def ticket_for(step: AnyRow) -> Ticket:
    walk = Walk.model_validate(step.walk)
    return Ticket(
        *(step.run_id, step.id, step.phase_id, step.position, step.urgent),
        *(tuple(walk.rungs), step.times_sent, Need(step.owner, walk.place)),
    )
