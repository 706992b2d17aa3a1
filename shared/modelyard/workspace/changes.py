"""Say what has changed in a repository. No credential is ever part of that."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modelyard.base.credentials import redact
from modelyard.base.secret_files import is_secret
from modelyard.base.text import encodable, fenced
from modelyard.domain.repos import DiffReview, DiffStats
from modelyard.workspace.git import SLOW_S, GitFailed, git, git_names, git_text

_DEFAULT_BRANCHES = ("origin/HEAD", "main", "master", "trunk")
_INLINE_FILES = 2
_INLINE_CHARS = 256 * 1024
_FILES_NAMED = 200
# External diff programs and text converters are a repository's own code.
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")


class NothingToReview(Exception):
    """There is no change that a review could be given."""


@dataclass(frozen=True)
class ReviewTarget:
    """A change to review: what is uncommitted or, with a `base`, the branch's commits since it."""

    repo: Path
    base: str | None
    tracked: Sequence[str]
    untracked: Sequence[str] = ()

    def __str__(self) -> str:
        return f"the branch against {self.base}" if self.base else "the uncommitted changes"

    def describe(self) -> str:
        """The change, for a prompt: a small one as a diff, and a larger one as a list of files."""
        tracked = [name for name in self.tracked if not is_secret(name)]
        untracked = [name for name in self.untracked if not is_secret(name)]
        if not (files := tracked + untracked):
            raise NothingToReview("only files of secrets have changed, and those are never sent")

        span = f"{self.base}...HEAD" if self.base else _last_commit(self.repo)
        if len(files) <= _INLINE_FILES:
            diffs = [patch(self.repo, span), *map(self._as_new_file, untracked)]
            if len(diff := "\n".join(filter(None, diffs))) <= _INLINE_CHARS:
                return f"The change is {self}:\n{fenced(diff, 'diff')}"

        more = f" and {len(files) - _FILES_NAMED} more" if len(files) > _FILES_NAMED else ""
        listed = fenced(encodable("\n".join(files[:_FILES_NAMED])))
        return (
            f"The change is {self}. Read it with `git diff {span}`, and read any file that git "
            f"does not track yet. It is in these files{more}:\n{listed}"
        )

    def _as_new_file(self, name: str) -> str:
        try:
            return git_text(self.repo, *_DIFF, "--no-index", "--", "/dev/null", name)
        except GitFailed as error:
            if error.exit_code != 1:  # which here means "they differ"
                raise
            return _redacted(error.output)


def find_target(repo: Path, review: DiffReview) -> ReviewTarget:
    """The change that `review` asks for. By default, uncommitted changes come before the branch."""
    if review.base is None and review.scope != "branch":
        tracked = _changed(repo, _last_commit(repo))
        untracked = git_names(repo, "ls-files", "--others", "--exclude-standard")
        if tracked or untracked:
            return ReviewTarget(repo, None, tracked, untracked)
        if review.scope == "working-tree":
            raise NothingToReview("there is nothing to review: the working tree is clean")

    candidates = [review.base] if review.base else _DEFAULT_BRANCHES
    if (base := next((name for name in candidates if _is_commit(repo, name)), None)) is None:
        raise NothingToReview(f"there is no {' or '.join(candidates)} to compare with; name a base")
    if files := _changed(repo, f"{base}...HEAD"):
        return ReviewTarget(repo, base, files)
    raise NothingToReview(f"there is nothing to review: HEAD adds no change to {base}")


def diff_stats(repo: Path, start: str, end: str) -> DiffStats:
    rows = [row.split("\t", 2) for row in git_names(repo, *_DIFF, "--numstat", start, end, "--")]
    return DiffStats(
        files=[os.fsencode(name).decode(errors="replace") for _, _, name in rows],
        insertions=sum(int(added) for added, _, _ in rows if added != "-"),
        deletions=sum(int(removed) for _, removed, _ in rows if removed != "-"),
    )


def patch(repo: Path, span: str) -> str:
    """The diff of `span`, without files of secrets or other credentials.

    Git is told what to leave out, because the names of all that changed may not fit a command line.
    """
    secrets = [f":(exclude,literal){name}" for name in _changed(repo, span) if is_secret(name)]
    patterns = {"GIT_LITERAL_PATHSPECS": "0"}
    diff = git(repo, *_DIFF, span, "--", *secrets, env=patterns, timeout_s=SLOW_S)
    return _redacted(diff).removesuffix("\n")


def _redacted(diff: bytes) -> str:
    """A diff with no credentials. Each file's part opens with a line that ends in its name."""
    parts = re.split(r"^(?=diff --git )", diff.decode(errors="replace"), flags=re.M)
    return "".join(redact(part, part.partition("\n")[0].rstrip('"')).text for part in parts)


def _changed(repo: Path, span: str) -> list[str]:
    return git_names(repo, *_DIFF, "--name-only", span, "--")


def _last_commit(repo: Path) -> str:
    """HEAD or, before the first commit, the empty tree."""
    if _is_commit(repo, "HEAD"):
        return "HEAD"
    return git_text(repo, "hash-object", "-t", "tree", "/dev/null")


def _is_commit(repo: Path, name: str) -> bool:
    try:
        git_text(repo, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    except GitFailed as error:
        if error.exit_code == 1:
            return False
        raise
    return True
