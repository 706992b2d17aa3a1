"""The driver for the GitHub Copilot CLI."""

from contextlib import suppress
from pathlib import Path

from modelyard.agent.cli.driver import CliDriver
from modelyard.agent.cli.process import ProcessExit
from modelyard.base.text import json_or_none
from modelyard.domain.messages import TokenUsage
from modelyard.domain.repos import AgentOptions

_ALWAYS = (
    "--silent",
    "--output-format=json",
    "--no-ask-user",
    "--no-auto-update",
    "--disable-builtin-mcps",
    "--no-custom-instructions",
    "--disallow-temp-dir",
)
_READING_TOOLS = "view,grep,rg,glob,task_complete"


class CopilotDriver(CliDriver):
    """Runs `copilot` and reads its JSON events. It has no sandbox, so it may at most read files."""

    @classmethod
    def can_use_repo(cls, options: AgentOptions) -> bool:
        return options.mode is not None

    @property
    def working_folder(self) -> Path:
        # Started in a repository that the user trusts, it would run its hooks and MCP servers.
        return self.scratch if self.options.mode else self.folder

    def prompt(self, request: str) -> str:
        if not self.options.mode:
            return request
        return f"The repository is {self.folder}. Give each tool an absolute path.\n\n{request}"

    def arguments(self) -> list[str]:
        mode = self.options.mode
        flags = [
            *_ALWAYS,
            f"--usage-output-file={self.scratch / 'usage.json'}",
            f"--available-tools={_READING_TOOLS if mode else 'none'}",
        ]
        if mode:
            flags += [f"--mode={mode}", f"--add-dir={self.folder}"]
        if self.model:
            flags.append(f"--model={self.model}")
        if self.effort:
            flags.append(f"--reasoning-effort={self.effort}")
        return flags

    def read(self, line: bytes) -> None:
        match json_or_none(line):
            case {"type": "assistant.message", "data": {"content": str(answer)}} if answer.strip():
                self.answer = answer
            case {"type": "session.task_complete", "data": {"summary": str(summary)}}:
                self.answer = self.answer or summary
            case {"type": "tool.execution_start", "data": {"toolName": str(tool)}}:
                self.sink.on_progress(f"using {tool}")
            case {"type": "session.error", "data": {"message": str(message)}}:
                self.error = message

    def finish(self, ended: ProcessExit) -> None:
        with suppress(OSError):
            match json_or_none((self.scratch / "usage.json").read_bytes()):
                case {"modelMetrics": dict(models)} if models:
                    counts = [model.get("usage", {}) for model in models.values()]
                    self.usage = TokenUsage(
                        sum(count.get("inputTokens", 0) for count in counts),
                        sum(count.get("outputTokens", 0) for count in counts),
                    )
                    self.model = self.model or next(iter(models))
