"""The rows of runs and steps: the statements that address them, and their Python forms."""

from dataclasses import dataclass, fields

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import bindparam, update

from modelyard.base.validation import Json, to_stored
from modelyard.dispatch.base import StepMessage
from modelyard.domain.calls import ChainCursor
from modelyard.domain.repos import RepoLocation
from modelyard.domain.runs import RunStatus, SettledStep, StepResult, Work
from modelyard.domain.workers import ProviderProbe, WorkerRequirements
from modelyard.storage.database import AnyRow
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import runs, steps


@dataclass
class RunRow:
    """A run's row. Under `UnitOfWork.lock_run` it may be altered, and is written back once."""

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
        """The time since the run was started, or last resumed."""
        return self.now - (self.deadline_at - self.deadline_s)


RUN_COLUMNS = (*(runs.c[each.name] for each in fields(RunRow)[:-1]), NOW.label("now"))
MESSAGE_COLUMNS = tuple(
    steps.c[
        "run_id",
        "id",
        "phase_id",
        "position",
        "interactive",
        "cursor",
        "times_sent",
        "owner",
        "requirements",
    ]
)
SETTLED_STEP_COLUMNS = tuple(steps.c["id", "status", "title", "model", "result"])

# Statements that run for every step are built once: building one costs more than running it.
THE_RUN = runs.c.id == bindparam("run")
STEPS_OF_THE_RUN = steps.c.run_id == bindparam("run")
THE_STEP = STEPS_OF_THE_RUN & (steps.c.id == bindparam("step"))
# It sets whichever columns its parameters name.
UPDATE_STEP = update(steps).where(THE_STEP)

_WORK: TypeAdapter[Work] = TypeAdapter(Work)


def work_columns(work: Work, state: BaseModel) -> Json:
    """The columns of a step that is about to do `work`."""
    requirements: Json = {}
    if isinstance(work, ProviderProbe):
        requirements["worker"] = work.worker
    elif work.location:
        requirements["location"] = to_stored(work.location)
    stored = to_stored(work)
    return {
        "work": stored,
        "cursor": first_cursor(stored),
        "requirements": requirements,
        "state": state.model_dump(exclude_defaults=True),
    }


def first_cursor(stored_work: Json) -> Json:
    """A stored cursor at the top of the work's chain. Only a call has one."""
    return {"rungs": stored_work.get("chain", [])}


def load_work(stored: Json) -> Work:
    return _WORK.validate_python(stored)


def load_requirements(owner: str, stored: Json) -> WorkerRequirements:
    location = RepoLocation.model_validate(stored["location"]) if "location" in stored else None
    return WorkerRequirements(owner, location, stored.get("worker"))


def settled_step(step: AnyRow) -> SettledStep:
    """A step from its `SETTLED_STEP_COLUMNS`."""
    result = StepResult.model_validate(step.result or {"model": step.model})
    return SettledStep(step.id, step.status, result, step.title)


def message_for(step: AnyRow) -> StepMessage:
    """A step's message, from its `MESSAGE_COLUMNS`."""
    return StepMessage(
        run_id=step.run_id,
        step_id=step.id,
        phase_id=step.phase_id,
        position=step.position,
        interactive=step.interactive,
        rungs=tuple(ChainCursor.model_validate(step.cursor).rungs),
        times_sent=step.times_sent,
        requirements=load_requirements(step.owner, step.requirements),
    )
