"""The work of git steps: note where a plan starts, make its branch, and read a commit's files."""

from pathlib import Path
from typing import NamedTuple

from modelyard.base.validation import Json
from modelyard.domain.repos import (
    BranchDetails,
    BranchRequest,
    CleanupRequest,
    CommitDetails,
    GitAction,
    StartRequest,
)
from modelyard.domain.snapshots import SnapshotRequest
from modelyard.workspace.changes import diff_stats
from modelyard.workspace.git import SLOW_S, GitFailed, git, git_text
from modelyard.workspace.merging import (
    has_pins,
    has_refs,
    make_branch,
    merge_commits,
    merge_what_fits,
    unpin_commits,
)
lazy from modelyard.workspace.snapshots import read_snapshot


class ActionResult(NamedTuple):
    """A git step's output and details."""

    output: str
    details: Json


def run_action(repo: Path, action: GitAction) -> ActionResult:
    """Do a git step's work. This blocks."""
    match action.request:
        case StartRequest():
            return _start(repo)
        case BranchRequest() as request:
            return _branch(repo, request)
        case CleanupRequest() as request:
            return _clean_up(repo, request)
        case SnapshotRequest() as request:
            return ActionResult(read_snapshot(repo, request).model_dump_json(), {})


def _start(repo: Path) -> ActionResult:
    try:
        commit = git_text(repo, "rev-parse", "--verify", "HEAD^{commit}")
    except GitFailed as error:
        raise GitFailed(f"{repo} has no commit to start from ({error})") from None
    if git(repo, "branch", "--list", "modelyard"):
        raise GitFailed(
            "git cannot make modelyard/RUN_ID beside a branch named modelyard; "
            "rename that branch, and resume the run"
        )

    output = f"The work starts from {commit[:12]}."
    if git(repo, "status", "--porcelain", timeout_s=SLOW_S):
        output += " The working tree has uncommitted changes, which no task sees."
    return ActionResult(output, CommitDetails(commit=commit).model_dump())


def _branch(repo: Path, request: BranchRequest) -> ActionResult:
    tip = merge_commits(repo, request.run_id, request.commits)
    make_branch(repo, request.name, tip)
    if request.is_last:
        unpin_commits(repo, request.run_id)
    return _describe_branch(repo, request.name, request.commits[0], tip)


def _clean_up(repo: Path, request: CleanupRequest) -> ActionResult:
    """Leave a plan's finished work on branches, and nothing of it anywhere else."""
    name, result = request.name, ActionResult("", {})
    # With no pins, the work has had its branch already. One that the user deleted stays deleted.
    is_wanted = has_pins(repo, request.run_id) or has_refs(repo, f"refs/heads/{name}")
    if is_wanted and len(set(request.commits)) > 1:
        tip, conflicting = merge_what_fits(repo, request.run_id, request.commits)
        others = {f"{name}-unmerged-{commit[:7]}": commit for commit in conflicting}
        for branch, commit in ({name: tip} | others).items():
            make_branch(repo, branch, commit)
        stat, details = _describe_branch(repo, name, request.commits[0], tip)
        notes = (f"Work that conflicts with it is on {branch}." for branch in others)
        result = ActionResult("\n".join([stat, *notes]), details)
    unpin_commits(repo, request.run_id)
    return result


def _describe_branch(repo: Path, name: str, base: str, tip: str) -> ActionResult:
    stat = git_text(repo, "diff", "--no-color", "--stat=100,60,200", base, tip, timeout_s=SLOW_S)
    size = diff_stats(repo, base, tip)
    details = BranchDetails(name=name, repo=str(repo), base=base, tip=tip, **dict(size))
    return ActionResult(stat or "No file was changed.", details.model_dump())
