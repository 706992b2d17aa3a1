"""The /cdx: slash commands. Each is a Markdown file that tells Claude Code to call one tool."""

import os
from pathlib import Path
from typing import NamedTuple

from modelyard.base.errors import Conflict, InvalidRequest

_IN_THE_REPO = "Set repo_path to the absolute path of the repository that we are working in."
_AS_IT_IS = "Show me the review as it is, and change no file unless I ask."
_TARGET = "[--base REF] [--scope auto|working-tree|branch] [--background]"


class _Command(NamedTuple):
    description: str
    arguments: str
    then: str


_COMMANDS = {
    "review": _Command("Have Codex review the change", _TARGET, f"{_IN_THE_REPO} {_AS_IT_IS}"),
    "adversarial-review": _Command(
        "Have Codex attack the change's design",
        f"{_TARGET} [what to focus on]",
        f"Any other words are the focus. {_IN_THE_REPO} {_AS_IT_IS}",
    ),
    "rescue": _Command(
        "Hand a problem to Codex",
        "[--write] [--resume|--fresh] [--model M] [--effort E] the problem",
        "The other words are the prompt; add what Codex needs to know from this conversation. "
        f"Set write only if I gave --write. {_IN_THE_REPO} Tell me the job's id.",
    ),
    "status": _Command("Show Codex's jobs", "[ID] [--all]", "Show the jobs as a short table."),
    "result": _Command("Show a Codex job's result", "ID", "Show me the result as it is."),
    "cancel": _Command("Stop a Codex job", "ID", "Tell me whether it stopped."),
}


def install(*, project: bool, force: bool) -> list[Path]:
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    folder = (Path(".claude").absolute() if project else home) / "commands" / "cdx"
    files = {folder / f"{name}.md": _text(name, command) for name, command in _COMMANDS.items()}
    try:
        for path, text in files.items():
            if not force and path.exists() and path.read_bytes() != text.encode():
                raise Conflict(f"{path} differs from ours; add --force to replace it")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text)
    except OSError as error:
        raise InvalidRequest(f"cannot write to {folder}: {error.strerror}") from None
    return list(files)


def _text(name: str, command: _Command) -> str:
    return (
        f'---\ndescription: "{command.description}"\nargument-hint: "{command.arguments}"\n---\n\n'
        f"Call Modelyard's `codex_{name.replace('-', '_')}` tool with the arguments at the end. "
        f"Each --option is the parameter of that name, and an ID is task_id. {command.then}\n\n"
        "Arguments: $ARGUMENTS\n"
    )
