"""The flags that keep Codex in its sandbox, whatever the user's and the repository's config say."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from modelyard.base.text import paragraphs, storable

_SANDBOX = (
    "-c", "approval_policy=never",
    "-c", "shell_environment_policy.inherit=core",
    "-c", "sandbox_workspace_write.network_access=false",
    "-c", "sandbox_workspace_write.exclude_slash_tmp=true",
    "-c", "sandbox_workspace_write.exclude_tmpdir_env_var=true",
)  # fmt: skip
# Each of these runs a program outside the sandbox, in the repository. Even the user's own would
# run the repository's code: a rule that allows `npm test`, or a hook that lints.
_NO_PROGRAMS = (
    "--ignore-rules", "-c", "notify=[]",
    "--disable=hooks", "--disable=plugins", "--disable=apps",
    "--disable=skill_mcp_dependency_install",
)  # fmt: skip
_INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.md")
# Codex's own default limit.
_INSTRUCTION_BYTES = 32 * 1024


def confining_flags(folder: Path, env: Mapping[str, str]) -> list[str]:
    """The flags for a Codex that works in `folder`, with these environment variables."""
    config = _users_config(env)
    flags = [*_SANDBOX, *_NO_PROGRAMS]
    # MCP servers run outside the sandbox too, and one of them may well be Modelyard.
    for server in config.get("mcp_servers", ()):
        flags += ["-c", f"mcp_servers.{server}.enabled=false"]
    return flags + _without_project_config(folder.resolve(), config)


def _without_project_config(folder: Path, config: Mapping[str, Any]) -> list[str]:
    """Mark each folder that has a `.codex` as untrusted, so that Codex loads nothing from it."""
    configured = [each for each in (folder, *folder.parents) if (each / ".codex").exists()]
    marks = (f'{_toml_string(str(each))}={{trust_level="untrusted"}}' for each in configured)
    flags = ["-c", f"projects={{{','.join(marks)}}}"]
    # Codex then skips the repository's instructions as well, which are only text.
    if folder in configured and (instructions := _instructions(folder, config)):
        text = paragraphs(config.get("developer_instructions"), instructions)
        flags += ["-c", f"developer_instructions={_toml_string(text)}"]
    return flags


def _instructions(folder: Path, config: Mapping[str, Any]) -> str | None:
    for name in (*_INSTRUCTION_FILES, *config.get("project_doc_fallback_filenames", ())):
        file = (folder / name).resolve()
        if file.is_relative_to(folder) and file.is_file():
            with suppress(OSError), file.open("rb") as opened:
                text = opened.read(_INSTRUCTION_BYTES).decode(errors="ignore")
                rest = f"\n\nRead the rest in {name}." if opened.read(1) else ""
                return f"The repository's {name} says:\n\n{text}{rest}"
    return None


def _users_config(env: Mapping[str, str]) -> dict[str, Any]:
    home = Path(env.get("CODEX_HOME") or Path(env.get("HOME", "/"), ".codex"))
    with suppress(OSError, ValueError):  # Codex itself says what is wrong with the file
        return tomllib.loads((home / "config.toml").read_text("utf-8"))
    return {}


def _toml_string(text: str) -> str:
    # JSON's escapes are TOML's, except that TOML takes no surrogates and no bare DEL.
    return json.dumps(storable(text), ensure_ascii=False).replace("\x7f", r"\u007f")
