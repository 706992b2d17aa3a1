"""Runs and steps: their statuses, how they are specified, and what they produce."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, Call, ChainCursor
from modelyard.domain.repos import GitAction
from modelyard.domain.workers import ProviderProbe

RunStatus = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
StepStatus = Literal[
    "pending",  # its dependencies have not finished
    "ready",  # held in SQL until its owner's window has room
    "queued",
    "running",
    "succeeded",
    "failed",
    "skipped",  # a dependency failed
    "handed_back",
    "needs_context",
    "conflicted",  # the work that it starts from does not merge
    "over_budget",
    "held",  # a dependency waits for the caller
    "cancelled",
]

ACTIVE: tuple[RunStatus, ...] = ("queued", "running")
UNSETTLED: tuple[StepStatus, ...] = ("pending", "ready", "queued", "running")
RUNNABLE: tuple[StepStatus, ...] = ("ready", "queued", "running")
AWAITING_CALLER: tuple[StepStatus, ...] = (
    "handed_back",
    "needs_context",
    "conflicted",
    "over_budget",
    "held",
)


class AgentStatus(BaseModel):
    """A model's own account of how its task went."""

    model_config = ConfigDict(frozen=True)

    status: Literal["DONE", "DONE_WITH_CONCERNS", "NEEDS_CONTEXT", "BLOCKED"]
    summary: str = ""
    concerns: str | None = None
    needed: str | None = None
    blocked_by: str | None = None
    suggestion: str | None = None


# What a step does: call a model or an agent, run git, or probe a worker's providers.
Work = Annotated[Call | GitAction | ProviderProbe, Field(discriminator="kind")]


class Empty(BaseModel):
    """The input or the step state of a workflow that needs none."""


@dataclass(frozen=True)
class StepSpec:
    """A step to be added to a run. `state` is of its workflow's state type."""

    id: str
    work: Work
    title: str = ""
    needs: Sequence[str] = ()
    # Run once the needed steps have settled in any way, not only once they have succeeded.
    after_any: bool = False
    state: BaseModel = field(default_factory=Empty)


@dataclass(frozen=True)
class Lease:
    """A worker's hold on one step. Every write for the step must present the token."""

    run_id: str
    step_id: str
    token: str
    owner: str
    interactive: bool
    # Whether a budget applies, so that each attempt's cost must be reserved first.
    capped: bool
    # The chain loop advances it, and it is stored with each write.
    cursor: ChainCursor


class StepResult(BaseModel):
    """What a step produced: an answer, or the reason why it has none.

    `model` is the rung that answered or, failing that, the name that was asked for.
    """

    model: str
    output: str | None = None
    cut_short: bool = False
    notes: list[str] = Field(default_factory=list)
    agent_status: AgentStatus | None = None
    # Doubts about the output, which go wherever it goes.
    concerns: list[str] = Field(default_factory=list)
    # Whatever else its workflow or its provider has to say.
    details: Json = Field(default_factory=dict)
    error: str | None = None
    # For a step with no answer: what was asked, and the model that the caller should use for it.
    prompt: str | None = None
    use_model: str | None = None


@dataclass(frozen=True)
class SettledStep:
    """A step that has ended, as its workflow sees it."""

    id: str
    status: StepStatus
    result: StepResult
    title: str = ""
    # Only for a workflow that `reads_attempts`, and only when it is asked about the whole run.
    attempts: Sequence[Attempt] = ()


class RunError(BaseModel):
    """Why a run did not succeed: a code for programs, and a message for people."""

    code: str
    message: str


class RunEvent(BaseModel):
    """A change in a run, or in one of its phases or steps. It carries no prompt and no answer."""

    run_id: str
    type: Literal["run", "phase", "step"]
    status: str
    step: str | None = None
    phase: int | None = None
    model: str | None = None
    progress: str | None = None
    settled: int
    total: int


def new_run_id() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class RunSpec:
    """A run to be started. `interactive` marks one that a person is waiting on."""

    kind: str
    title: str
    steps: Sequence[StepSpec]
    interactive: bool
    context: str = ""
    input: BaseModel = field(default_factory=Empty)
    id: str = field(default_factory=new_run_id)


@dataclass(frozen=True)
class SubmitOptions:
    """Whose run it is, and within what limits."""

    owner: str
    max_cost_usd: float | None = None
    deadline_s: float | None = None
    idempotency_key: str | None = None
    request_hash: str | None = None
    # With no key, share the run of an identical request for as long as that is active.
    deduplicate: bool = False


@dataclass(frozen=True)
class ResumeInput:
    """What a caller brings to a run on resuming it. Texts are by step id."""

    outputs: Mapping[str, str] = field(default_factory=dict)
    context: Mapping[str, str] = field(default_factory=dict)
    max_cost_usd: float | None = None
