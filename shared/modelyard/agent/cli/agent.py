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

from modelyard.agent.cli.codex import CodexDriver
from modelyard.agent.cli.copilot import CopilotDriver
from modelyard.agent.cli.driver import CliDriver
from modelyard.agent.cli.gemini import GeminiDriver
from modelyard.agent.cli.process import ProcessExit, minimal_environment, run_process
from modelyard.base.text import fenced, one_line, storable, without_key
from modelyard.catalog.schema import CliName, Provider
from modelyard.domain.messages import Completion, Prompt
from modelyard.domain.repos import AgentOptions, Checkout
from modelyard.providers import failures
from modelyard.providers.base import ProgressSink
from modelyard.workspace import changes
from modelyard.workspace.git import GitFailed
from modelyard.workspace.worktrees import TreeInUse, Worktree, Worktrees

_DRIVERS: dict[CliName, type[CliDriver]] = {
    "codex": CodexDriver,
    "gemini": GeminiDriver,
    "copilot": CopilotDriver,
}
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.I)


class CliAgent:
    def __init__(self, provider: Provider, cli: CliName, worktrees: Worktrees) -> None:
        self._driver_type = _DRIVERS[cli]
        self.login_advice = self._driver_type.login_advice
        self._command = provider.command or cli
        self._env = minimal_environment() | provider.env
        self._worktrees = worktrees
        self._secrets = [value for name, value in provider.env.items() if _SECRET_NAME.search(name)]

    @property
    def program(self) -> str | None:
        return shutil.which(self._command, path=self._env.get("PATH"))

    def takes_a_repo(self, options: AgentOptions) -> bool:
        return self._driver_type.takes_a_repo(options)

    async def probe(self) -> ProcessExit:
        command = [self.program or self._command, *self._driver_type.probe]
        return await run_process(command, Path("/"), self._env, "", lambda _: None)

    async def complete(
        self,
        model: str,
        prompt: Prompt,
        effort: str | None,
        options: AgentOptions,
        repo: Path | None,
        sink: ProgressSink,
    ) -> Completion:
        """With no repository it works in an empty folder. No secret of its own gets out."""
        report = sink.on_progress
        sink.on_progress = lambda line: report(one_line(self._redacted(line), 200))
        try:
            async with AsyncExitStack() as stack:
                scratch = Path(
                    stack.enter_context(tempfile.TemporaryDirectory(prefix="modelyard-"))
                )
                (empty := scratch / "empty").mkdir()
                tree, target = None, None
                if repo and options.checkout:
                    checkout = self._worktrees.checkout(repo, options.checkout)
                    tree = await stack.enter_async_context(_in_a_thread(checkout))
                elif repo and options.writes:
                    stack.enter_context(self._worktrees.edit_lock(repo))
                elif repo and options.review:
                    target = await asyncio.to_thread(changes.find_target, repo, options.review)
                    if not options.review.own_reviewer:
                        prompt = replace(prompt, context=await asyncio.to_thread(target.describe))
                driver = self._driver_type(
                    model, options.effort or effort, options, target, scratch, self._env, sink
                )
                completion = await self._run(driver, tree.folder if tree else repo or empty, prompt)
                if tree and options.checkout and options.writes:
                    return await asyncio.to_thread(_committed, completion, tree, options.checkout)
                return completion
        except (GitFailed, TreeInUse, changes.NothingToReview) as error:
            raise failures.CallerFault(str(error)) from None

    async def _run(self, driver: CliDriver, folder: Path, prompt: Prompt) -> Completion:
        command = [self.program or self._command, *driver.arguments()]
        exit = await run_process(command, folder, self._env, _as_text(prompt), driver.read)
        driver.finish(exit)
        try:
            driver.check(exit)
        except failures.ProviderFailure as failure:
            failure.message = one_line(self._redacted(failure.message), 400)
            raise
        details = {"reviewed": str(driver.target)} if driver.target else {}
        return Completion(self._redacted(driver.answer), False, driver.usage, details, driver.model)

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
async def _in_a_thread[T](context: AbstractContextManager[T]) -> AsyncIterator[T]:
    """A thread cannot be cancelled, so what it enters is always waited for, and left."""
    entering = asyncio.create_task(asyncio.to_thread(context.__enter__))
    try:
        yield await asyncio.shield(entering)
    finally:
        await asyncio.wait([entering])
        if entering.exception() is None:
            await asyncio.to_thread(context.__exit__, None, None, None)
