"""Steps that call no model, and are done with git on a repository's host: the rungs `git:NAME`.

Each takes the repository and the call's text, and gives an output and its details.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from modelyard.repos.changes import summary
from modelyard.repos.git import SLOW_S, GitFailed, git, git_text
from modelyard.repos.jobs import BranchOrder
from modelyard.repos.merging import keep, make_branch, merged, release
from modelyard.repos.snapshot import SnapshotOrder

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
    keep(repo, run_id, commit)
    dirty = bool(git(repo, "status", "--porcelain", timeout_s=SLOW_S))
    left_out = " The working tree has uncommitted changes, which no task sees." * dirty
    return f"The work starts from {commit[:12]}.{left_out}", {"commit": commit}


def branch(repo: Path, text: str) -> Done:
    order = BranchOrder.model_validate_json(text)
    base, tip = order.commits[0], merged(repo, order.run_id, order.commits)
    make_branch(repo, order.name, tip)
    if order.is_last:
        release(repo, order.run_id)
    stat = git_text(repo, "diff", "--no-color", "--stat=100,60,200", base, tip, timeout_s=SLOW_S)
    facts = {"name": order.name, "repo": str(repo), "base": base, "tip": tip}
    return stat or "No file was changed.", facts | summary(repo, base, tip)


def snapshot(repo: Path, text: str) -> Done:
    from modelyard.repos.snapshot_reader import read_snapshot  # pathspec is slow to load

    return read_snapshot(repo, SnapshotOrder.model_validate_json(text)).model_dump_json(), {}


CHORES: dict[str, Callable[[Path, str], Done]] = {
    "start": start,
    "branch": branch,
    "snapshot": snapshot,
}
