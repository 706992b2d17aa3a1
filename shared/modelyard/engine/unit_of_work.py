"""One transaction, and the messages that it wants sent once it has committed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from sqlalchemy import Connection, bindparam, select, update

from modelyard.base.validation import Json
from modelyard.catalog.schema import RunLimits
from modelyard.dispatch.base import Outbox, StepMessage
from modelyard.domain.calls import ChainCursor
from modelyard.domain.runs import RunEvent, RunStatus, SettledStep, StepResult
from modelyard.domain.workers import WorkerRequirements
from modelyard.engine.workflow import Workflow
from modelyard.storage.database import AnyRow
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import runs, steps

T = TypeVar("T")


@dataclass
class RunRow:
    """A run's row. Under `Change.lock_run` it may be altered, and is written back once."""

    id: str
    kind: str
    owner: str
    executor_id: str
    interactive: bool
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


RUN_COLUMNS = (*(runs.c[each.name] for each in fields(RunRow)[:-1]), NOW.label("now"))
MESSAGE_COLUMNS = (
    *(steps.c.run_id, steps.c.id, steps.c.phase_id, steps.c.position),
    *(steps.c.interactive, steps.c.cursor, steps.c.times_sent, steps.c.owner),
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
class UnitOfWork:
    sql: Connection
    executor_id: str
    limits: RunLimits
    workflows: Mapping[str, Workflow]
    outbox: Outbox = field(default_factory=Outbox)
    _locked: dict[str, tuple[RunRow, AnyRow]] = field(default_factory=dict)

    def apply(self, work: Callable[[UnitOfWork], T]) -> T:
        value = work(self)
        for run, before in self._locked.values():
            if altered := {k: v for k, v in vars(run).items() if v != getattr(before, k)}:
                self.sql.execute(_UPDATE_RUN, {"run": run.id, **altered})
        return value

    def lock_run(self, run_id: str) -> RunRow | None:
        if run_id not in self._locked:
            if (row := self.sql.execute(_LOCK_RUN, {"run": run_id}).first()) is None:
                return None
            self._locked[run_id] = (RunRow(*row), row)
        return self._locked[run_id][0]

    def announce(
        self, run: RunRow, type: Literal["run", "phase", "step"], status: str, **about: Any
    ) -> None:
        counts = {"settled": run.steps_settled, "total": run.steps_total}
        event = RunEvent(run_id=run.id, type=type, status=status, **counts | about)
        self.outbox.events.append(event)


SETTLED_STEP_COLUMNS = (steps.c.id, steps.c.status, steps.c.title, steps.c.model, steps.c.result)


def settled_step(step: AnyRow) -> SettledStep:
    result = StepResult.model_validate(step.result or {"model": step.model})
    return SettledStep(step.id, step.status, result, step.title)


def message_for(step: AnyRow) -> StepMessage:
    cursor = ChainCursor.model_validate(step.cursor)
    return StepMessage(
        *(step.run_id, step.id, step.phase_id, step.position, step.interactive),
        *(tuple(cursor.rungs), step.times_sent, WorkerRequirements(step.owner, cursor.location)),
    )
