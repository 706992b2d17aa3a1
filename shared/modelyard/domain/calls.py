"""A model call: its request, its position in its chain, its attempts, and how it can end."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, Field

from modelyard.base.validation import omitted_if
from modelyard.domain.messages import Message
from modelyard.domain.repos import AgentOptions, RepoLocation
from modelyard.domain.rungs import CALLER, Effort, Rung
from modelyard.domain.tasks import TaskType

# Limits on a reply's tokens, reasoning included: the usual one, the lowest that a limit is ever
# lowered to, and the highest that it is raised to.
DEFAULT_MAX_TOKENS = 32_000
LEAST_MAX_TOKENS = 1024
MOST_MAX_TOKENS = 128_000

# The outcome of an attempt whose process was lost before it could record it.
LOST = "lost"


class ChatPayload(BaseModel):
    """A caller's own chat request, for a worker to pass on. A stream has a channel and an id."""

    body: dict[str, Any]
    stream_to: tuple[str, str] | None = None


class ChatDetails(BaseModel):
    """The details of a chat's step: its reply, or else how many chunks of it were streamed."""

    chunks: int = 0
    reply: str = ""


class Call(BaseModel):
    """One prompt and the chain to take it down. `model` is the name that the chain came from."""

    kind: Literal["call"] = "call"
    model: str
    chain: list[Rung]
    text: str
    # 0 sends no limit.
    max_tokens: int = DEFAULT_MAX_TOKENS
    # Whether the caller named the limit, so that a reply that runs out is not given more.
    limit_is_fixed: bool = False
    # Under a budget: the fewest tokens that are worth paying for, and the share of its run's budget
    # that the call must leave to later steps.
    least_tokens: int = omitted_if(LEAST_MAX_TOKENS)
    kept_share: float = omitted_if(0.0)
    system: str = ""
    # Whether `system` asks for a status line, which is then taken out of the answer.
    asks_for_status: bool = False
    history: tuple[Message, ...] = ()
    effort: Effort | None = None
    task_type: TaskType | None = None
    # For the whole chain, retries and fallback included.
    timeout_s: float | None = None
    # For a call that no other model may answer, so that a 5xx is worth a retry.
    retry_unavailable: bool = False
    # For part of a chat's chain, when the front-end that sent it has further rungs to try.
    has_rungs_elsewhere: bool = False
    location: RepoLocation | None = None
    agent_options: AgentOptions | None = None
    chat: ChatPayload | None = None
    # The chain was chosen under another process's config, so the one that sends checks it again.
    local_only: bool = omitted_if(False)

    @property
    def edits_in_place(self) -> bool:
        """Whether the call edits the user's own working tree.

        Such a call is never made twice unasked: the first may have left half of its edits.
        """
        return self.agent_options is not None and self.agent_options.edits_in_place


@dataclass(frozen=True)
class Answered:
    """A rung answered the call."""

    model: str
    text: str
    cut_short: bool = False
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


class Adjustments(BaseModel):
    """The changes to a request that one rung's rejections have called for."""

    drops_effort: bool = False
    renames_limit: bool = False
    times_shortened: int = 0
    # The highest token limit that the rung allows, if it has refused one.
    ceiling: int | None = None


class ChainCursor(BaseModel):
    """How far down its chain a call has come. It is stored, so another worker can carry on."""

    rungs: list[Rung]
    retries: int = 0
    throttles: int = 0
    reasons: list[str] = Field(default_factory=list)
    met_a_failure: bool = False
    met_an_unknown_price: bool = False
    # The rungs that have been moved to the end because they were busy.
    postponed: list[Rung] = Field(default_factory=list)
    # The token limit at which this rung's last reply ran out, and that reply if it had any text.
    ran_out_at: int = 0
    cut_short: Answered | None = None
    # Kept here so that a call that has to wait does not come back with what was rejected.
    adjustments: Adjustments = Field(default_factory=Adjustments)

    @property
    def has_a_second_choice(self) -> bool:
        """Whether an answer that ran out, or a postponed rung, is left if this rung is too dear."""
        return self.cut_short is not None or any(rung in self.postponed for rung in self.rungs[1:])

    def postpone(self) -> bool:
        """Try this rung again after the other models, unless it is the last or has had its turn."""
        first, *rest = self.rungs
        others = list(takewhile(lambda rung: rung.provider != CALLER, rest))
        if not others or first in self.postponed or self.ran_out_at:
            return False
        self.postponed.append(first)
        self.rungs = [*others, first, *rest[len(others) :]]
        self._start_next_rung()
        return True

    def skip(self, reason: str) -> None:
        """Move on to the next rung, and note why this one was left."""
        self.rungs = self.rungs[1:]
        self._start_next_rung()
        if reason not in self.reasons:
            self.reasons.append(reason)

    def _start_next_rung(self) -> None:
        self.retries = self.throttles = self.ran_out_at = 0
        self.adjustments = Adjustments()


class Attempt(BaseModel):
    """One call to one rung. `cost_usd` is null when the model's price is unknown."""

    id: str
    model: str
    task_type: TaskType | None
    outcome: str
    error: str | None
    worker: str
    started_at: float
    latency_ms: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    estimated: bool
    cached_tokens: int = 0
    # Whether the cost is the provider's own figure, and not worked out from a price.
    cost_reported: bool = False
    # An agent CLI's conversation.
    thread: str | None = None

    @property
    def ended_at(self) -> float:
        return self.started_at + self.latency_ms / 1000


class AttemptVerdict(BaseModel):
    """Whether the answer that an attempt gave passed verification."""

    attempt_id: str
    model: str
    task_type: TaskType | None
    passed: bool


@dataclass(frozen=True)
class HandedBack:
    """The call is left for the caller to answer. `reason` is None if no rung was skipped first."""

    use_model: str | None
    reason: str | None


@dataclass(frozen=True)
class ChainExhausted:
    """No rung answered, and at least one failed."""

    reason: str


@dataclass(frozen=True)
class OverBudget:
    """A budget does not cover the call, or no price is known with which to check it."""

    reason: str


@dataclass(frozen=True)
class Conflicted:
    """The commits that the call was to start from do not merge."""

    reason: str
    details: dict[str, Any]


@dataclass(frozen=True)
class Deferred:
    """The call must wait, or go to another worker. Its step holds nothing while it is queued."""

    wait_s: float
    elsewhere: bool = False


CallOutcome = Answered | HandedBack | ChainExhausted | OverBudget | Conflicted | Deferred
