"""Runs, as callers see them."""

from datetime import datetime

from pydantic import BaseModel, Field

from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt
from modelyard.domain.runs import AgentStatus, RunError, RunStatus, StepStatus


class RunRef(BaseModel):
    """A run's id."""

    id: str


class RunSummary(RunRef):
    """A run's status, progress and cost, without its steps or its result."""

    kind: str
    status: RunStatus
    title: str
    owner: str
    steps_settled: int
    steps_total: int
    cost_usd: float | None = Field(description="Null if all that was spent has no known price.")
    unpriced_attempts: int
    max_cost_usd: float | None
    created_at: datetime
    finished_at: datetime | None
    error: RunError | None


class PhaseView(BaseModel):
    """One phase of a run: a group of steps at the same depth of its dependency graph."""

    number: int
    size: int
    closed_by: str | None = Field(description="callback, sweep or stop; null while it is open.")
    succeeded: int | None
    cost_usd: float | None


class StepView(BaseModel):
    """One step of a run, with its result and its attempts."""

    id: str
    title: str
    status: StepStatus
    phase: int
    needs: list[str]
    model: str = Field(description="The rung that answered or, failing that, the model asked for.")
    output: str | None = None
    cut_short: bool = False
    notes: list[str] = Field(default_factory=list)
    agent_status: AgentStatus | None = None
    concerns: list[str] = Field(default_factory=list)
    details: Json = Field(default_factory=dict)
    progress: list[str] = Field(default_factory=list, description="What it has lately been doing.")
    error: str | None = None
    prompt: str | None = Field(None, description="What to do, for a step left to the caller.")
    use_model: str | None = None
    attempts: list[Attempt]


class RunView(RunSummary):
    """A whole run, with its result, its phases and its steps."""

    note: str | None = Field(None, description="Why an active run is making no progress.")
    result: Json | None
    input_tokens: int
    output_tokens: int
    phases: list[PhaseView]
    steps: list[StepView]


class Spending(BaseModel):
    """The attempts, tokens and cost of one user, model or day."""

    attempts: int
    succeeded: int
    unpriced_attempts: int
    input_tokens: int
    output_tokens: int
    cost_usd: float


class SpendReport(BaseModel):
    """Spending since a date, by user, by model and by UTC day."""

    since: str
    by_user: dict[str, Spending]
    by_model: dict[str, Spending]
    by_day: dict[str, Spending]
