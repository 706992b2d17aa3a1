"""A workspace: the folder in which an agent does one task, and what becomes of its changes."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from modelyard.domain.repos import AgentOptions
from modelyard.workspace.changes import ReviewTarget, find_target
from modelyard.workspace.worktrees import Worktree, Worktrees


@dataclass(frozen=True)
class Workspace:
    """An open workspace: a worktree, the user's own working tree, or an empty folder."""

    folder: Path
    worktree: Worktree | None = None
    # The change to review, if the task is a review.
    review: ReviewTarget | None = None


@asynccontextmanager
async def open_workspace(
    worktrees: Worktrees, repo: Path | None, options: AgentOptions
) -> AsyncIterator[Workspace]:
    """Open the workspace that `options` ask for. What is temporary is removed on leaving."""
    if repo is None:
        with tempfile.TemporaryDirectory(prefix="modelyard-") as empty:
            yield Workspace(Path(empty))
    elif options.checkout:
        async with _in_a_thread(worktrees.checkout(repo, options.checkout)) as worktree:
            yield Workspace(worktree.folder, worktree=worktree)
    elif options.writes:
        with worktrees.edit_lock(repo):
            yield Workspace(repo)
    elif options.review:
        yield Workspace(repo, review=await asyncio.to_thread(find_target, repo, options.review))
    else:
        yield Workspace(repo)


@asynccontextmanager
async def _in_a_thread[T](context: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave a blocking context manager in a thread.

    A thread cannot be cancelled, so what it enters is always waited for, and then left.
    """
    entering = asyncio.create_task(asyncio.to_thread(context.__enter__))
    try:
        yield await asyncio.shield(entering)
    finally:
        await asyncio.wait([entering])
        if entering.exception() is None:
            await asyncio.to_thread(context.__exit__, None, None, None)
