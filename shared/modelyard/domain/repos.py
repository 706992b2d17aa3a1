"""What a step asks of the host that it runs on."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

ReviewScope = Literal["auto", "working-tree", "branch"]


class RepoLocation(BaseModel):
    """A repository on one host. A step that `waits` never goes anywhere else."""

    model_config = ConfigDict(frozen=True)

    host: str
    repo: str
    pinned: bool = False


class Checkout(BaseModel):
    """A worktree of the step's own, started from these commits merged."""

    run_id: str
    commits: tuple[str, ...] = ()
    message: str = ""
    # For a verifier, who sees nothing but text.
    shows_diff: bool = False


class BranchRequest(BaseModel):
    """The first of the commits is the one that the run started from."""

    run_id: str
    name: str
    commits: tuple[str, ...]
    is_last: bool


class DiffReview(BaseModel):
    """With `own_reviewer` the CLI is told what to review; without, the change is put to it."""

    base: str | None = None
    scope: ReviewScope = "auto"
    own_reviewer: bool = False


class AgentThread(BaseModel):
    """A CLI's conversation to go on with, and the tokens that it has reported so far."""

    id: str
    input_tokens: int = 0
    output_tokens: int = 0


class AgentOptions(BaseModel):
    """How an agent CLI goes about a call. With no checkout it works in the user's own tree."""

    writes: bool = False
    checkout: Checkout | None = None
    timeout_s: float | None = None
    effort: str | None = None
    mode: str | None = None
    review: DiffReview | None = None
    thread: AgentThread | None = None
    output_schema: dict[str, JsonValue] | None = None

    @property
    def edits_in_place(self) -> bool:
        return self.writes and self.checkout is None
