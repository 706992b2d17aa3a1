"""One attempt on an agent CLI: find it a folder, run it there, and keep what it wrote."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TypeVar

from modelyard.catalog.schema import Cli, Provider
from modelyard.providers import failures
from modelyard.providers.cli import runner
from modelyard.providers.cli.codex import Codex
from modelyard.providers.cli.copilot import Copilot
from modelyard.providers.cli.gemini import Gemini
from modelyard.providers.cli.session import Session, Watcher
from modelyard.providers.messages import Completion, Prompt
from modelyard.providers.redaction import storable, without_key
from modelyard.repos import changes
from modelyard.repos.git import GitFailed
from modelyard.repos.jobs import Checkout, Job
from modelyard.repos.worktrees import TreeInUse, Worktree, Worktrees
from modelyard.text import fenced, one_line

T = TypeVar("T")

_SESSIONS: dict[Cli, type[Session]] = {"codex": Codex, "gemini": Gemini, "copilot": Copilot}
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.I)


class AgentCli:
    def __init__(self, provider: Provider, cli: Cli, worktrees: Worktrees) -> None:
        self._session_type = _SESSIONS[cli]
        self.login_advice = self._session_type.login_advice
        self._command = provider.command or cli
        self._env = runner.minimal_environment() | provider.env
        self._worktrees = worktrees
        self._secrets = [value for name, value in provider.env.items() if _SECRET_NAME.search(name)]

    @property
    def program(self) -> str | None:
        return shutil.which(self._command, path=self._env.get("PATH"))

    def takes_a_repo(self, job: Job) -> bool:
        return self._session_type.takes_a_repo(job)

    async def probe(self) -> runner.Exit:
        command = [self.program or self._command, *self._session_type.probe]
        return await runner.run(command, Path("/"), self._env, "", lambda _: None)

    async def complete(
        self,
        model: str,
        prompt: Prompt,
        effort: str | None,
        job: Job,
        repo: Path | None,
        watcher: Watcher,
    ) -> Completion:
        """With no repository it works in an empty folder. No secret of its own gets out."""
        report = watcher.on_progress
        watcher.on_progress = lambda line: report(one_line(self._redacted(line), 200))
        try:
            async with AsyncExitStack() as stack:
                scratch = Path(
                    stack.enter_context(tempfile.TemporaryDirectory(prefix="modelyard-"))
                )
                (empty := scratch / "empty").mkdir()
                tree, target = None, None
                if repo and job.checkout:
                    checkout = self._worktrees.checkout(repo, job.checkout)
                    tree = await stack.enter_async_context(_in_a_thread(checkout))
                elif repo and job.writes:
                    stack.enter_context(self._worktrees.sole_editor(repo))
                elif repo and job.review:
                    target = await asyncio.to_thread(changes.find_target, repo, job.review)
                    if not job.review.own_reviewer:
                        prompt = replace(prompt, context=await asyncio.to_thread(target.material))
                session = self._session_type(
                    model, job.effort or effort, job, target, scratch, self._env, watcher
                )
                completion = await self._run(
                    session, tree.folder if tree else repo or empty, prompt
                )
                if tree and job.checkout and job.writes:
                    return await asyncio.to_thread(_committed, completion, tree, job.checkout)
                return completion
        except (GitFailed, TreeInUse, changes.NothingToReview) as error:
            raise failures.CallerFault(str(error)) from None

    async def _run(self, session: Session, folder: Path, prompt: Prompt) -> Completion:
        command = [self.program or self._command, *session.arguments()]
        exit = await runner.run(command, folder, self._env, _as_text(prompt), session.read)
        session.finish(exit)
        try:
            session.check(exit)
        except failures.ProviderFailure as failure:
            failure.message = one_line(self._redacted(failure.message), 400)
            raise
        details = {"reviewed": str(session.target)} if session.target else {}
        return Completion(
            self._redacted(session.answer), False, session.usage, details, session.model
        )

    def _redacted(self, text: str) -> str:
        return storable(reduce(without_key, self._secrets, text))


def _as_text(prompt: Prompt) -> str:
    """It never starts with the user's text, which a CLI might take for a slash command."""
    instructions = f"Instructions:\n{prompt.system}\n\n" if prompt.system else ""
    return f"{instructions}Request:\n{prompt.transcript()}"


def _committed(completion: Completion, tree: Worktree, checkout: Checkout) -> Completion:
    commit = tree.commit(checkout)
    summary = changes.summary(tree.repo, tree.start, commit)
    text = completion.text
    if checkout.shows_diff:
        diff = changes.patch(tree.repo, f"{tree.start}..{commit}")
        text += f"\n\nThe change:\n{fenced(diff, 'diff')}" if diff else "\n\nNo file was changed."
    return replace(completion, text=text, details={"commit": commit, **summary})


@asynccontextmanager
async def _in_a_thread(context: AbstractContextManager[T]) -> AsyncIterator[T]:
    """A thread cannot be cancelled, so what it enters is always waited for, and left."""
    entering = asyncio.create_task(asyncio.to_thread(context.__enter__))
    try:
        yield await asyncio.shield(entering)
    finally:
        await asyncio.wait([entering])
        if entering.exception() is None:
            await asyncio.to_thread(context.__exit__, None, None, None)
