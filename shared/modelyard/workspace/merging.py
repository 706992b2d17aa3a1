"""Join commits without a working tree, so that nothing of the user's is touched."""

from collections.abc import Sequence
from pathlib import Path

from modelyard.domain.repos import MergeConflict
from modelyard.workspace.git import SLOW_S, GitFailed, git, git_text

_IDENTITY = frozendict(
    {
        f"GIT_{who}_{what}": value
        for who in ("AUTHOR", "COMMITTER")
        for what, value in {"NAME": "Modelyard", "EMAIL": "modelyard@localhost"}.items()
    }
)


def merge_commits(repo: Path, run_id: str, commits: Sequence[str]) -> str:
    """Merge commits into one, or raise `MergeConflict`. The same ones always give the same id."""
    merged, *others = _tips(repo, commits)
    for tip in others:
        try:
            merged = _merge(repo, run_id, merged, tip)
        except MergeConflict as conflict:
            make_branch(repo, conflict.branch, merged)
            raise
    return merged


def merge_what_fits(repo: Path, run_id: str, commits: Sequence[str]) -> tuple[str, list[str]]:
    """Merge as many commits as will merge. Returns the result, and the tips that conflict."""
    merged, *others = _tips(repo, commits)
    conflicting = []
    for tip in others:
        try:
            merged = _merge(repo, run_id, merged, tip)
        except MergeConflict:
            conflicting.append(tip)
    return merged, conflicting


def commit_tree(
    repo: Path, tree: str, parents: Sequence[str], message: str, date: str | None = None
) -> str:
    """Make a commit of `tree` with Modelyard as its author, and return its id."""
    dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else {}
    flags = [*("-p", parent) for parent in parents]
    text = message.replace("\0", " ").encode()
    commit = git(repo, "commit-tree", tree, *flags, stdin=text, env=_IDENTITY | dates)
    return commit.decode().strip()


def pin_commit(repo: Path, run_id: str, commit: str) -> None:
    """Keep a commit from git's garbage collection, under a hidden ref, until a branch holds it."""
    git(repo, "update-ref", f"refs/modelyard/{run_id}/{commit}", commit)


def has_refs(repo: Path, prefix: str) -> bool:
    return bool(git(repo, "for-each-ref", "--count=1", prefix))


def has_pins(repo: Path, run_id: str) -> bool:
    return has_refs(repo, f"refs/modelyard/{run_id}")


def unpin_commits(repo: Path, run_id: str) -> None:
    refs = git(repo, "for-each-ref", "--format=delete %(refname)", f"refs/modelyard/{run_id}")
    git(repo, "update-ref", "--stdin", stdin=refs)


def make_branch(repo: Path, name: str, commit: str) -> None:
    """Create a branch. One that exists may have the user's own work on it, and is left alone."""
    if not has_refs(repo, f"refs/heads/{name}"):
        git(repo, "update-ref", f"refs/heads/{name}", commit)


def _tips(repo: Path, commits: Sequence[str]) -> list[str]:
    return sorted(set(git_text(repo, "merge-base", "--independent", *commits).split()))


def _merge(repo: Path, run_id: str, ours: str, theirs: str) -> str:
    """Merge two commits. The user's resolution of a conflict is taken from its branch."""
    branch = f"modelyard/{run_id}-resolve-{ours[:7]}-{theirs[:7]}"
    tip = ("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")
    if resolution := git_text(repo, *tip, f"--contains={theirs}"):
        return resolution

    try:
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree = git_text(repo, "merge-tree", *options, ours, theirs, timeout_s=SLOW_S).strip("\0")
    except GitFailed as error:
        if error.exit_code != 1 or not error.output:
            raise
        _, *files = error.output.decode(errors="replace").strip("\0").split("\0")
        raise MergeConflict(files, branch, theirs) from None

    date = git_text(repo, "log", "-1", "--no-show-signature", "--format=%cI", theirs)
    return commit_tree(repo, tree, [ours, theirs], f"Merge the work of run {run_id}", date)
