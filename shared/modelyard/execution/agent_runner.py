"""Run an agent for a call: open its workspace, run it there, and commit what it wrote."""

import asyncio
from dataclasses import replace
from typing import override

from modelyard.agent.base import Agent, AgentTask
from modelyard.base.background import TICK_S
from modelyard.base.text import fenced, paragraphs
from modelyard.domain.calls import Call
from modelyard.domain.messages import Completion, Message
from modelyard.domain.repos import AgentOptions, Checkout
from modelyard.execution.machine import Machine
from modelyard.providers import failures
from modelyard.providers.base import ModelAdapter, ModelRequest, ProgressSink
from modelyard.workspace.base import Workspace, open_workspace
from modelyard.workspace.changes import NothingToReview, ReviewTarget, diff_stats, patch
from modelyard.workspace.git import GitFailed
from modelyard.workspace.worktrees import TreeInUse, Worktree


class AgentRunner(ModelAdapter):
    """Presents an agent to the chain loop as a model adapter. Each attempt gets a workspace."""

    def __init__(self, agent: Agent, machine: Machine, call: Call, default_limit_s: float) -> None:
        self._agent = agent
        self._machine = machine
        self._options = call.agent_options or AgentOptions()
        self._location = call.location if agent.can_use_repo(self._options) else None
        self.sees_repo = self._location is not None
        self.time_limit_s = self._options.timeout_s or call.timeout_s or default_limit_s

    @override
    async def complete(self, request: ModelRequest, sink: ProgressSink) -> Completion:
        repo = self._machine.folder_of(self._location) if self._location else None
        try:
            async with open_workspace(self._machine.worktrees, repo, self._options) as workspace:
                if workspace.review:
                    return await self._review(request, workspace.review, sink)
                return await self._work(request, workspace, sink)
        except (GitFailed, TreeInUse, NothingToReview) as error:
            raise failures.CallerFault(str(error)) from None

    async def _work(
        self, request: ModelRequest, workspace: Workspace, sink: ProgressSink
    ) -> Completion:
        options = self._options
        completion = await self._agent.run(AgentTask(request, options, workspace.folder), sink)
        if workspace.worktree and options.checkout and options.writes:
            return await _commit_when_there_is_room(
                completion, workspace.worktree, options.checkout
            )
        return completion

    async def _review(
        self, request: ModelRequest, target: ReviewTarget, sink: ProgressSink
    ) -> Completion:
        options = self._options
        if options.review and not options.review.own_reviewer:
            *earlier, last = request.messages
            text = paragraphs(await asyncio.to_thread(target.describe), last.text)
            request = replace(request, messages=[*earlier, Message.of_text(last.role, text)])
        task = AgentTask(request, options, target.repo, review_base=target.base)
        return replace(await self._agent.run(task, sink), details={"reviewed": str(target)})


async def _commit_when_there_is_room(
    completion: Completion, worktree: Worktree, checkout: Checkout
) -> Completion:
    """Commit an agent's work, which has been paid for, and so waits for a full disk."""
    while True:
        committing = asyncio.create_task(asyncio.to_thread(_commit, completion, worktree, checkout))
        try:
            return await asyncio.shield(committing)
        except GitFailed as error:
            if not error.is_disk_full:
                raise
        finally:
            # A thread cannot be cancelled, and must not pin its commit after the run's cleanup.
            await asyncio.wait([committing])
        await asyncio.sleep(TICK_S)


def _commit(completion: Completion, worktree: Worktree, checkout: Checkout) -> Completion:
    """Commit the worktree, and add the commit to the agent's reply. This blocks."""
    commit = worktree.commit(checkout)
    size = diff_stats(worktree.repo, worktree.start, commit)
    text = completion.text
    if checkout.shows_diff:
        diff = patch(worktree.repo, f"{worktree.start}..{commit}")
        text += f"\n\nThe change:\n{fenced(diff, 'diff')}" if diff else "\n\nNo file was changed."
    return replace(completion.with_text(text), details={"commit": commit, **size.model_dump()})
