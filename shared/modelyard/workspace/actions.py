"""The work of git steps: note where a plan starts, make its branch, and read a commit's files."""

from pathlib import Path
from typing import NamedTuple

from modelyard.base.validation import Json
from modelyard.domain.repos import (
    BranchDetails,
    BranchRequest,
    CommitDetails,
    GitAction,
    StartRequest,
)
from modelyard.domain.snapshots import SnapshotRequest
from modelyard.workspace.changes import diff_stats
from modelyard.workspace.git import SLOW_S, GitFailed, git, git_text
from modelyard.workspace.merging import make_branch, merge_commits, pin_commit, unpin_commits
lazy from modelyard.workspace.snapshots import read_snapshot


class ActionResult(NamedTuple):
    """A git step's output and details."""

    output: str
    details: Json


def run_action(repo: Path, action: GitAction) -> ActionResult:
    """Do a git step's work. This blocks."""
    match action.request:
        case StartRequest() as request:
            return _start(repo, request)
        case BranchRequest() as request:
            return _branch(repo, request)
        case SnapshotRequest() as request:
            return ActionResult(read_snapshot(repo, request).model_dump_json(), {})


def _start(repo: Path, request: StartRequest) -> ActionResult:
    try:
        commit = git_text(repo, "rev-parse", "--verify", "HEAD^{commit}")
    except GitFailed as error:
        raise GitFailed(f"{repo} has no commit to start from ({error})") from None
    if git(repo, "branch", "--list", "modelyard"):
        raise GitFailed(
            "git cannot make modelyard/RUN_ID beside a branch named modelyard; "
            "rename that branch, and resume the run"
        )
    pin_commit(repo, request.run_id, commit)

    output = f"The work starts from {commit[:12]}."
    if git(repo, "status", "--porcelain", timeout_s=SLOW_S):
        output += " The working tree has uncommitted changes, which no task sees."
    return ActionResult(output, CommitDetails(commit=commit).model_dump())


def _branch(repo: Path, request: BranchRequest) -> ActionResult:
    base = request.commits[0]
    tip = merge_commits(repo, request.run_id, request.commits)
    make_branch(repo, request.name, tip)
    if request.is_last:
        unpin_commits(repo, request.run_id)

    stat = git_text(repo, "diff", "--no-color", "--stat=100,60,200", base, tip, timeout_s=SLOW_S)
    size = diff_stats(repo, base, tip)
    details = BranchDetails(name=request.name, repo=str(repo), base=base, tip=tip, **dict(size))
    return ActionResult(stat or "No file was changed.", details.model_dump())
