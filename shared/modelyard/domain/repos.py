"""Work in a git repository: where it is, an agent's options, git steps, and their results."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from modelyard.base.validation import omitted_if
from modelyard.domain.rungs import GIT
from modelyard.domain.snapshots import SnapshotRequest

ReviewScope = Literal["auto", "working-tree", "branch"]

_CONFLICTS_NAMED = 20


class RepoLocation(BaseModel):
    """A repository on one host. If it is `pinned`, its step waits for that host."""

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


class StartRequest(BaseModel):
    """Ask git to note the commit that a writing plan starts from."""

    action: Literal["start"] = "start"
    run_id: str


class BranchRequest(BaseModel):
    """Ask git to merge a plan's commits onto a new branch. The first is the starting commit."""

    action: Literal["branch"] = "branch"
    run_id: str
    name: str
    commits: tuple[str, ...]
    is_last: bool


class CleanupRequest(BaseModel):
    """Ask git to put a stopped plan's commits on a branch, and to drop its hidden refs."""

    action: Literal["cleanup"] = "cleanup"
    run_id: str
    name: str
    commits: tuple[str, ...]


class GitAction(BaseModel):
    """A step that calls no model: git does it, on the repository's host."""

    kind: Literal["git"] = "git"
    location: RepoLocation
    request: StartRequest | BranchRequest | CleanupRequest | SnapshotRequest = Field(
        discriminator="action"
    )

    @property
    def model(self) -> str:
        """What is shown for this step where others show a model."""
        return f"{GIT}:{self.request.action}"


class DiffReview(BaseModel):
    """Which change an agent is to review.

    With `own_reviewer`, the CLI's own review command finds it. Without, it is put in the prompt.
    """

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


class DiffStats(BaseModel):
    """The size of the change between two commits."""

    files: list[str]
    insertions: int
    deletions: int


class CommitDetails(BaseModel):
    """The commit that a step left, in its details. Only an agent's commit lists its files."""

    commit: str | None = None
    files: list[str] | None = omitted_if(None)

    @property
    def is_empty(self) -> bool:
        """Whether an agent was to write, and changed no file."""
        return self.commit is not None and self.files == []


class BranchDetails(DiffStats):
    """The branch that a plan's work was put on."""

    name: str
    repo: str
    base: str
    tip: str


class MergeConflict(Exception):
    """Two tasks' commits do not merge. The message says how to resolve that."""

    def __init__(self, files: list[str], branch: str, theirs: str) -> None:
        named = ", ".join(files[:_CONFLICTS_NAMED])
        if len(files) > _CONFLICTS_NAMED:
            named += ", ..."
        super().__init__(
            f"parallel tasks changed the same lines of {named}. Check out the branch {branch}, "
            f"run `git merge {theirs[:12]}`, commit your resolution, and resume the run"
        )
        self.branch = branch
        self.facts = {"conflicts": files, "branch": branch, "merge": theirs}
