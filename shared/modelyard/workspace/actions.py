"""Steps that call no model, and are done with git on a repository's host: the rungs `git:NAME`.

Each takes the repository and the call's text, and gives an output and its details.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from modelyard.domain.repos import BranchRequest
from modelyard.domain.snapshots import SnapshotRequest
from modelyard.workspace.changes import summary
from modelyard.workspace.git import SLOW_S, GitFailed, git, git_text
from modelyard.workspace.merging import make_branch, merge_commits, pin_commit, unpin_commits
lazy from modelyard.workspace.snapshots import read_snapshot

Done = tuple[str, dict[str, Any]]


def start(repo: Path, run_id: str) -> Done:
    try:
        commit = git_text(repo, "rev-parse", "--verify", "HEAD^{commit}")
    except GitFailed as error:
        raise GitFailed(f"{repo} has no commit to start from ({error})") from None
    if git(repo, "branch", "--list", "modelyard"):
        raise GitFailed(
            "git cannot make modelyard/RUN_ID beside a branch named modelyard; "
            "rename that branch, and resume the run"
        )
    pin_commit(repo, run_id, commit)
    dirty = bool(git(repo, "status", "--porcelain", timeout_s=SLOW_S))
    left_out = " The working tree has uncommitted changes, which no task sees." * dirty
    return f"The work starts from {commit[:12]}.{left_out}", {"commit": commit}


def branch(repo: Path, text: str) -> Done:
    request = BranchRequest.model_validate_json(text)
    base, tip = request.commits[0], merge_commits(repo, request.run_id, request.commits)
    make_branch(repo, request.name, tip)
    if request.is_last:
        unpin_commits(repo, request.run_id)
    stat = git_text(repo, "diff", "--no-color", "--stat=100,60,200", base, tip, timeout_s=SLOW_S)
    facts = {"name": request.name, "repo": str(repo), "base": base, "tip": tip}
    return stat or "No file was changed.", facts | summary(repo, base, tip)


def snapshot(repo: Path, text: str) -> Done:

    return read_snapshot(repo, SnapshotRequest.model_validate_json(text)).model_dump_json(), {}


CHORES: dict[str, Callable[[Path, str], Done]] = {
    "start": start,
    "branch": branch,
    "snapshot": snapshot,
}
