"""`modelyard connect`: an agent's configuration, in that agent's own format."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlencode, urlsplit

import typer

from modelyard.base.environment import AGENT_CLIS, GIT, PROXIES, child_environment
from modelyard.base.errors import InvalidRequest
from modelyard_cli.options import Tools
lazy from modelyard.app.config import AppConfig

AgentName = Literal["claude-code", "claude-desktop", "codex", "cursor"]
ServerEntry = dict[str, Any]

_TOKEN = "MODELYARD_TOKEN"
_CLUSTER = ("MODELYARD_REDIS_URL", "MODELYARD_DATABASE_URL")
_POSTGRES = ("PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGPASSFILE", "PGSERVICE*", "PGSSL*")
# These are left to the client's own session.
_NOT_COPIED = ("HOME", "USER", "LOGNAME", "SHELL", "TMPDIR")
_ALWAYS_SECRET = re.compile("PASSWORD|^GIT_CONFIG_VALUE_|_COMMAND$")


@dataclass(frozen=True)
class Program:
    """A server for the agent to start. Of its variables, `secrets` are named but never shown."""

    command: str
    args: list[str]
    given: dict[str, str]
    # Those that the server should get from the shell. One that is not set now is empty.
    inherited: dict[str, str]
    secrets: list[str]

    def entry(self) -> ServerEntry:
        return {"command": self.command, "args": self.args, "env": self.given}

    def desktop_entry(self, placeholder: Callable[[str], str]) -> ServerEntry:
        """The entry with each variable spelled out: a desktop app passes on none of a shell's."""
        found = {name: value for name, value in self.inherited.items() if value}
        hidden = [name for name, value in found.items() if _may_hold_password(name, value)]
        hidden += (name for name in self.secrets if name == _TOKEN or os.getenv(name))
        env = found | {name: placeholder(name) for name in hidden} | self.given
        return self.entry() | {"env": env}


def _may_hold_password(name: str, value: str) -> bool:
    if name.upper().endswith(("_URL", "_PROXY")):
        return "@" in value or "?" in value
    # The name of one of git's settings can be a URL with a login.
    return bool(_ALWAYS_SECRET.search(name)) or (name.startswith("GIT_") and "@" in value)


def _claude_code_command(entry: ServerEntry) -> str:
    return f"claude mcp add-json --scope user modelyard {shlex.quote(json.dumps(entry))}"


def _mcp_json(entry: ServerEntry) -> str:
    return json.dumps({"mcpServers": {"modelyard": entry}}, indent=2)


def _started_by_codex(program: Program) -> ServerEntry:
    # Codex gives a server one second to start, and then goes on without it, unless it is required.
    names = [*program.secrets, *program.inherited]
    return program.entry() | {"env_vars": names, "required": True}


def _codex_toml(entry: ServerEntry) -> str:
    entry = dict(entry)
    entry |= {f"env.{name}": value for name, value in entry.pop("env", {}).items()}
    entry |= {"startup_timeout_sec": 30, "tool_timeout_sec": 300}
    # An agent that may start a run must be able to stop it. Tools that edit files still ask.
    entry |= {f"tools.{name}.approval_mode": "approve" for name in ("cancel_run", "codex_cancel")}
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items())
    # The blank line lets it be appended to a file whose last line has no end.
    return "\n".join(["", "[mcp_servers.modelyard]", *lines])


def _over_http(url: str, token: str) -> ServerEntry:
    return {"url": url, "headers": {"Authorization": f"Bearer {token}"}}


@dataclass(frozen=True)
class McpClient:
    """How to configure one agent, for a server that it starts or one that it calls by URL."""

    advice: str
    render: Callable[[ServerEntry], str]
    stdio_entry: Callable[[Program], ServerEntry]
    # None for an agent that cannot send a token, and so needs the bridge.
    http_entry: Callable[[str], ServerEntry] | None
    # Safely less than the time after which it gives up on a tool call.
    tool_timeout_s: int


_AGENTS: dict[AgentName, McpClient] = {
    "claude-code": McpClient(
        "Run this command. Claude Code gets keys and tokens from the shell that starts it.",
        _claude_code_command,
        stdio_entry=lambda program: {"type": "stdio"} | program.entry(),
        http_entry=lambda url: {"type": "http"} | _over_http(url, f"${{{_TOKEN}}}"),
        tool_timeout_s=240,
    ),
    "claude-desktop": McpClient(
        "Merge this into claude_desktop_config.json (Settings, Developer, Edit Config), and "
        "restart the app. Fill in each PASTE; for a provider's key, you can instead delete its "
        "line and run `modelyard setup-key`.",
        _mcp_json,
        stdio_entry=lambda program: program.desktop_entry("PASTE {} HERE".format),
        http_entry=None,
        tool_timeout_s=50,
    ),
    "codex": McpClient(
        "Add this to ~/.codex/config.toml. Codex gets keys and tokens from the shell that "
        "starts it.",
        _codex_toml,
        stdio_entry=_started_by_codex,
        http_entry=lambda url: {"url": url, "bearer_token_env_var": _TOKEN},
        tool_timeout_s=240,
    ),
    "cursor": McpClient(
        "Merge this into ~/.cursor/mcp.json. Each ${env:NAME} must be set where Cursor starts; "
        "for a provider's key, `modelyard setup-key` will do instead.",
        _mcp_json,
        stdio_entry=lambda program: program.desktop_entry("${{env:{}}}".format),
        http_entry=lambda url: _over_http(url, f"${{env:{_TOKEN}}}"),
        tool_timeout_s=50,
    ),
}


def connect(
    agent: Annotated[
        AgentName,
        typer.Argument(metavar="AGENT", help="claude-code, claude-desktop, codex or cursor."),
    ],
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="A team's server. Default: MODELYARD_URL, if it is set."
        ),
    ] = None,
    bridge: Annotated[
        bool,
        typer.Option("--bridge", help="Reach it through `modelyard mcp`, which reads your files."),
    ] = False,
    tools: Tools = "full",
) -> None:
    """Print an agent's configuration. It names keys and tokens, but never holds them."""
    config = AppConfig.load()
    chosen = _AGENTS[agent]
    team = _team_address(url if url is not None else config.settings.url)
    if bridge and not team:
        raise InvalidRequest("--bridge needs a team's server: give --url, or set MODELYARD_URL")
    options: dict[str, str] = {} if tools == "full" else {"tools": tools}
    if chosen.tool_timeout_s < config.catalog.timeouts.tool_wait_s:
        options["wait"] = str(chosen.tool_timeout_s)

    typer.echo(chosen.advice, err=True)
    if team and chosen.http_entry and not bridge:
        typer.echo(f"Set {_TOKEN}. For tools that read your files, use --bridge.", err=True)
        entry = chosen.http_entry(f"{team}/mcp?{urlencode(options)}".rstrip("?"))
    else:
        entry = chosen.stdio_entry(_program(config, team, options))
    typer.echo(chosen.render(entry))


def _team_address(url: str | None) -> str | None:
    if url is None:
        return None
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        parts = urlsplit("")
    has_extras = "@" in parts.netloc or parts.query or parts.fragment
    if parts.scheme not in ("http", "https") or not parts.hostname or has_extras:
        raise InvalidRequest("give the server as https://HOST, with no password or query")
    return parts.geturl().rstrip("/").removesuffix("/mcp")


def _program(config: AppConfig, team: str | None, options: dict[str, str]) -> Program:
    # An agent's PATH may not be the shell's. -P keeps a cloned repository's modules out.
    script = Path(sys.executable).with_name("modelyard")
    command, *args = [str(script)] if script.exists() else [sys.executable, "-Pm", "modelyard_cli"]
    args.append("mcp")
    args += [*(f"--{name}", value) for name, value in options.items()]
    if team:
        return Program(command, args, {"MODELYARD_URL": team}, _from_shell(), [_TOKEN])

    # As resolved here: a relative path would mean another place in each folder that agents open.
    paths = {"MODELYARD_HOME": config.settings.home, "MODELYARD_CONFIG": config.settings.config}
    given = {name: str(path) for name, path in paths.items() if os.getenv(name)}
    variables = (str(each.validation_alias) for each in type(config.settings).model_fields.values())
    tuning = [name for name in variables if not name.startswith("MODELYARD_")]
    keys = {
        each.api_key_env: None for each in config.catalog.providers.values() if each.api_key_env
    }
    inherited = dict.fromkeys(tuning, "") | _from_shell(
        *tuning, "PYTHON_KEYRING_BACKEND", *(_POSTGRES if config.settings.database_url else ())
    )
    return Program(command, args, given, inherited, [*keys, *_CLUSTER])


def _from_shell(*patterns: str) -> dict[str, str]:
    """What the server and its own children need. Proxies are named even while none is set."""
    found = child_environment(*patterns, *AGENT_CLIS, *GIT)
    copied = {name: value for name, value in found.items() if name not in _NOT_COPIED}
    return dict.fromkeys(PROXIES, "") | copied
