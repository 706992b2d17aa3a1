"""An agent CLI as an agent: start it on a task, and read what it reports."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import override

from modelyard.agent.base import Agent, AgentTask
from modelyard.agent.cli.codex import CodexDriver
from modelyard.agent.cli.copilot import CopilotDriver
from modelyard.agent.cli.driver import CliDriver
from modelyard.agent.cli.gemini import GeminiDriver
from modelyard.agent.cli.process import ProcessExit, minimal_environment, run_process
from modelyard.base.proxies import without_proxy_logins
from modelyard.base.text import one_line, storable, without_key
from modelyard.catalog.schema import CliName, Provider
from modelyard.domain.messages import Completion, Message, TextPart, conversation_text
from modelyard.domain.repos import AgentOptions
from modelyard.providers import failures
from modelyard.providers.base import ProgressSink

_DRIVERS: frozendict[CliName, type[CliDriver]] = frozendict(
    {
        "codex": CodexDriver,
        "gemini": GeminiDriver,
        "copilot": CopilotDriver,
    }
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.I)


class CliAgent(Agent):
    """One configured agent CLI. Secrets in its environment are kept out of all that it says."""

    def __init__(self, provider: Provider, cli: CliName) -> None:
        self._driver_type = _DRIVERS[cli]
        self.login_advice = self._driver_type.login_advice
        self._command = provider.command or cli
        self._env = {**minimal_environment(), **provider.env}
        # What decides the account that it works under.
        homes = {name: value for name, value in self._env.items() if name.endswith("HOME")}
        self.login = homes | dict(provider.env)
        self._secrets = [value for name, value in provider.env.items() if _SECRET_NAME.search(name)]

    @property
    def program(self) -> str | None:
        """The path of its program, if that is installed."""
        return shutil.which(self._command, path=self._env.get("PATH"))

    async def probe(self) -> ProcessExit:
        """Ask it, at no cost, whether it can work."""
        command = [self.program or self._command, *self._driver_type.probe]
        ended = await run_process(command, Path("/"), self._env, "", lambda _: None)
        return replace(ended, stderr=self._redacted(ended.stderr))

    @override
    def can_use_repo(self, options: AgentOptions) -> bool:
        return self._driver_type.can_use_repo(options)

    @override
    async def run(self, task: AgentTask, sink: ProgressSink) -> Completion:
        report = sink.on_progress
        sink.on_progress = lambda line: report(one_line(self._redacted(line), 200))
        with tempfile.TemporaryDirectory(prefix="modelyard-") as scratch:
            driver = self._driver_type(
                model=task.request.rung.model,
                effort=task.options.effort or task.request.effort,
                options=task.options,
                review_base=task.review_base,
                folder=task.folder,
                scratch=Path(scratch),
                env=self._env,
                sink=sink,
            )
            command = [self.program or self._command, *driver.arguments()]
            prompt = driver.prompt(_as_text(task.request.messages))
            ended = await run_process(
                command, driver.working_folder, self._env, prompt, driver.read
            )
            driver.finish(ended)

        try:
            driver.check(ended)
        except failures.ProviderFailure as failure:
            failure.message = one_line(self._redacted(failure.message), 400)
            raise
        answer = TextPart(text=self._redacted(driver.answer))
        return Completion((answer,), cut_short=False, usage=driver.usage, model=driver.model)

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = without_key(text, secret)
        return storable(without_proxy_logins(text, self._env))


def _as_text(messages: Sequence[Message]) -> str:
    """A conversation as a CLI's prompt.

    It never starts with the user's text, which a CLI might take for a slash command.
    """
    system = "\n\n".join(message.text for message in messages if message.role == "system")
    instructions = f"Instructions:\n{system}\n\n" if system else ""
    return f"{instructions}Request:\n{conversation_text(messages)}"
