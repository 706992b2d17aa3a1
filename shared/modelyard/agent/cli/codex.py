"""The driver for the Codex CLI."""

import json
from pathlib import Path
from typing import Any

from modelyard.agent.cli.codex_config import confining_flags
from modelyard.agent.cli.driver import CliDriver
from modelyard.agent.cli.process import ProcessExit
from modelyard.base.text import json_or_none
from modelyard.domain.messages import TokenUsage

_ALWAYS = ("exec", "--json", "--skip-git-repo-check", "--disable=unbounded_connection_retries")


class CodexDriver(CliDriver):
    """Runs `codex exec` in its own sandbox, and reads its JSON events."""

    probe = ("login", "status")
    login_advice = "run `codex login`"
    _finished = False

    def arguments(self) -> list[str]:
        options = self.options
        flags = [*_ALWAYS, f"--sandbox={'workspace-write' if options.writes else 'read-only'}"]
        flags += confining_flags(self.folder, self.env)
        if self.model:
            # A review would otherwise prefer any `review_model` in the user's Codex config.
            flags += [f"--model={self.model}", "-c", f'review_model="{self.model}"']
        if self.effort:
            flags += ["-c", f"model_reasoning_effort={self.effort}"]
        if options.output_schema:
            schema = self.scratch / "schema.json"
            schema.write_text(json.dumps(options.output_schema))
            flags.append(f"--output-schema={schema}")

        if options.review and options.review.own_reviewer:
            base = self.review_base
            return [*flags, "review", f"--base={base}" if base else "--uncommitted"]
        if options.thread:
            return [*flags, "resume", "--", options.thread.id, "-"]
        return [*flags, "-"]

    def read(self, line: bytes) -> None:
        match json_or_none(line):
            case {"type": "thread.started", "thread_id": str(thread)}:
                self.sink.thread = thread
            case {"type": "item.started", "item": {"command": str(command)}}:
                self.sink.on_progress(f"running {command}")
            case {"type": "item.completed", "item": dict(item)}:
                self._read_item(item)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.error = message
            case {"type": "turn.completed"} as turn:
                self._finished = True
                self._read_usage(turn.get("usage"))

    def finish(self, ended: ProcessExit) -> None:
        if not (self._finished or self.error or ended.code):
            self.error = "it stopped before its turn was over"
        if self.options.writes:  # its edits are the work, and it need not say anything
            self.answer = self.answer.strip() or "Codex finished without a message."

    def _read_item(self, item: dict[str, Any]) -> None:
        match item:
            case {"type": "agent_message", "text": str(text)}:
                self.answer = text
            case {"type": "file_change", "changes": list(changes)}:
                paths = (str(each.get("path")) for each in changes if isinstance(each, dict))
                self.sink.on_progress(f"changed {', '.join(Path(path).name for path in paths)}")

    def _read_usage(self, usage: Any) -> None:
        match usage:
            # A review reports nothing but zeros.
            case {"input_tokens": int(read), "output_tokens": int(written)} if read > 0:
                if earlier := self.options.thread:  # the figures are the whole thread's
                    read -= earlier.input_tokens
                    written -= earlier.output_tokens
                self.usage = TokenUsage(max(read, 0), max(written, 0))
