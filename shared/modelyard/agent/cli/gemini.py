"""The driver for the Gemini CLI."""

from dataclasses import dataclass, field

from modelyard.agent.cli.driver import CliDriver
from modelyard.agent.cli.process import ProcessExit
from modelyard.base.text import json_or_none
from modelyard.domain.messages import TokenUsage
from modelyard.domain.repos import AgentOptions

_DENY_EVERY_TOOL = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'


@dataclass
class GeminiDriver(CliDriver):
    """Runs `gemini` with every tool denied, and reads the one JSON object that it prints."""

    _lines: list[bytes] = field(default_factory=list)

    @classmethod
    def can_use_repo(cls, options: AgentOptions) -> bool:
        return False  # `@name` in a prompt reads a file of the folder, whatever the policy says

    def arguments(self) -> list[str]:
        policy = self.scratch / "deny.toml"
        policy.write_text(_DENY_EVERY_TOOL)
        flags = [
            "--skip-trust",
            "--output-format=json",
            f"--policy={policy}",
            "--extensions=none",
            "--allowed-mcp-server-names=none",
        ]
        if self.model:
            flags.append(f"--model={self.model}")
        return [*flags, "--prompt="]

    def read(self, line: bytes) -> None:
        self._lines.append(line)

    def finish(self, ended: ProcessExit) -> None:
        reply = json_or_none(b"\n".join(self._lines))
        if ended.code:  # the last thing on standard error is then a JSON object
            reply = json_or_none("{" + f"\n{ended.stderr}".rpartition("\n{")[2])
        match reply:
            case {"error": {"message": str(message)} as error}:
                self.error = f"{message} (code {error.get('code')})"
            case {"response": str(answer), "stats": {"models": dict(models)}}:
                self.answer = answer
                counts = [model.get("tokens", {}) for model in models.values()]
                read = sum(count.get("prompt", 0) for count in counts)
                self.usage = TokenUsage(read, sum(count.get("total", 0) for count in counts) - read)
