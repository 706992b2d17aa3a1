"""The GitHub Copilot CLI. It has no sandbox, so the most that it may do is read."""

from contextlib import suppress

from modelyard.agent.cli.driver import CliDriver
from modelyard.agent.cli.process import ProcessExit
from modelyard.base.text import json_or_none
from modelyard.domain.messages import TokenUsage
from modelyard.domain.repos import AgentOptions

_ALWAYS = (
    *("--silent", "--output-format=json", "--no-ask-user", "--no-auto-update"),
    *("--disable-builtin-mcps", "--no-custom-instructions", "--disallow-temp-dir"),
)
_READING_TOOLS = "view,grep,rg,glob,task_complete"


class CopilotDriver(CliDriver):
    @classmethod
    def can_use_repo(cls, options: AgentOptions) -> bool:
        return options.mode is not None

    def arguments(self) -> list[str]:
        mode = self.options.mode
        return [
            *_ALWAYS,
            f"--usage-output-file={self.scratch / 'usage.json'}",
            f"--available-tools={_READING_TOOLS if mode else 'none'}",
            *([f"--mode={mode}"] if mode else []),
            *([f"--model={self.model}"] if self.model else []),
            *([f"--reasoning-effort={self.effort}"] if self.effort else []),
        ]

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

    def finish(self, exit: ProcessExit) -> None:
        with suppress(OSError):
            match json_or_none((self.scratch / "usage.json").read_bytes()):
                case {"modelMetrics": dict(models)} if models:
                    counts = [model.get("usage", {}) for model in models.values()]
                    self.usage = TokenUsage(
                        sum(count.get("inputTokens", 0) for count in counts),
                        sum(count.get("outputTokens", 0) for count in counts),
                    )
                    self.model = self.model or next(iter(models))
