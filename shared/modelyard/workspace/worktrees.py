"""A worktree for each step that needs one. It is removed when the step ends, or after a crash.

Beside each is a lock file that names its repository. A lock that nobody holds marks a leftover.
"""

import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from modelyard.base.text import encodable
from modelyard.domain.repos import Checkout
from modelyard.workspace.git import SLOW_S, GitFailed, git, git_names, git_text
from modelyard.workspace.merging import commit_tree, merge_commits, pin_commit

_SUBMODULE_MODE = "160000"


class TreeInUse(Exception):
    """Another step holds the lock on a working tree."""


@dataclass(frozen=True)
class Worktree:
    """A step's own checkout of a repository, which began at the commit `start`."""

    repo: Path
    folder: Path
    start: str
    # Noted before the agent runs, because the agent can change the `.git` file in the folder.
    git_dir: str

    def commit(self, checkout: Checkout) -> str:
        """Commit all that git does not ignore, and return the id. With no change, it is `start`."""
        self._check_submodules()
        self._dissolve_nested_repositories()

        env = self._git_environment
        git(self.folder, "add", "--all", "--sparse", env=env, timeout_s=SLOW_S)
        tree = git(self.folder, "write-tree", env=env, timeout_s=SLOW_S).decode().strip()

        commit = self.start
        if tree != git_text(self.repo, "rev-parse", f"{self.start}^{{tree}}"):
            commit = commit_tree(self.repo, tree, [self.start], checkout.message)
        pin_commit(self.repo, checkout.run_id, commit)
        return commit

    @property
    def _git_environment(self) -> dict[str, str]:
        return {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": str(self.folder)}

    def _check_submodules(self) -> None:
        """Refuse files written in a submodule's folder, which git would silently drop."""
        for entry in git_names(self.folder, "ls-files", "--stage", env=self._git_environment):
            name = entry.partition("\t")[2]
            if entry.startswith(_SUBMODULE_MODE) and any((self.folder / name).glob("*")):
                raise GitFailed(
                    f"it wrote inside the submodule {encodable(name)}, which a commit here "
                    "cannot hold; give that work the submodule as its repo_path"
                )

    def _dissolve_nested_repositories(self) -> None:
        """Turn new nested repositories into plain folders.

        Tools that scaffold a project run `git init`, and git would keep only a link to it.
        """
        untracked = ("ls-files", "--others", "--exclude-standard")
        for name in git_names(self.folder, *untracked, env=self._git_environment):
            if name.endswith("/"):  # which is how git lists a repository
                for dot_git in list((self.folder / name).rglob(".git")):
                    if dot_git.is_dir() and not dot_git.is_symlink():
                        shutil.rmtree(dot_git, ignore_errors=True)
                    else:
                        dot_git.unlink(missing_ok=True)


class Worktrees:
    """Creates, locks and removes the worktrees under Modelyard's data folder."""

    def __init__(self, home: Path) -> None:
        self._root = home / "worktrees"

    @contextmanager
    def checkout(self, repo: Path, checkout: Checkout) -> Iterator[Worktree]:
        start = merge_commits(repo, checkout.run_id, checkout.commits)
        folder = self._root / f"{checkout.run_id}-{secrets.token_hex(4)}"
        with self._locked(f"{folder.name}.tree") as lock:
            lock.write_bytes(os.fsencode(repo))
            try:
                # Git reads every worktree's records to add one, and trips over half-written ones.
                with self._locked(f"{_digest(repo)}.records"):
                    git(repo, "worktree", "add", "--no-checkout", "--detach", str(folder), start)
                git(folder, "reset", "--hard", "--no-recurse-submodules", timeout_s=SLOW_S)
                git_dir = git_text(folder, "rev-parse", "--absolute-git-dir")
                yield Worktree(repo, folder, start, git_dir)
            finally:
                self._remove(repo, lock)

    @contextmanager
    def edit_lock(self, repo: Path) -> Iterator[None]:
        """Lock the user's own working tree for one agent, or raise `TreeInUse`."""
        with self._locked(f"{_digest(repo)}.editing", blocking=False):
            yield

    def remove_leftovers(self) -> None:
        for lock in self._root.glob("*.tree"):
            with suppress(TreeInUse, FileNotFoundError):
                # An empty one is about to be locked by the step that has just made it.
                if repo := os.fsdecode(lock.read_bytes()):
                    with self._locked(lock.name, blocking=False):
                        self._remove(Path(repo), lock)

    def has_any_of(self, run_id: str) -> bool:
        """Whether a run has a worktree here, be it in use or left over."""
        return any(path.is_dir() for path in self._root.glob(f"{run_id}-*"))

    def _remove(self, repo: Path, lock: Path) -> None:
        folder = lock.with_suffix("")
        shutil.rmtree(folder, ignore_errors=True)
        # Not `worktree prune`, which would also forget the user's own unmounted worktrees.
        with self._locked(f"{_digest(repo)}.records"), suppress(GitFailed):
            git(repo, "worktree", "remove", "--force", "--force", str(folder))
        lock.unlink(missing_ok=True)

    @contextmanager
    def _locked(self, name: str, *, blocking: bool = True) -> Iterator[Path]:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._root / name).open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            except BlockingIOError:
                raise TreeInUse("another job is editing this working tree; wait for it") from None
            yield self._root / name


def _digest(repo: Path) -> str:
    return hashlib.sha256(os.fsencode(repo)).hexdigest()[:16]
