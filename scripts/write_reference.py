"""Write docs/reference.md from the code: uv run python scripts/write_reference.py"""

import json
from collections import defaultdict
from pathlib import Path

from typer.main import get_command

from modelyard.operations.registry import OPERATIONS
from modelyard.operations.schemas import flat_schema
from modelyard_api.errors import STATUSES
from modelyard_api.openapi import MAX_WAIT_S
from modelyard_cli.main import app
from modelyard_cli.options import ExitCode

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"

INTRODUCTION = """\
# Reference

`uv run python scripts/write_reference.py` writes this page from the code.

## MCP tools and HTTP routes

A tool and its route are one operation, with the same arguments."""

CONVENTIONS = f"""\
### Over MCP

A tool that starts or resumes a run waits for it and sends progress. With `background`, or after
`timeouts.tool_wait_s`, it returns the run's id for `get_run`, whose `wait` is the seconds to wait
again, up to the same limit. A long result comes in pages: pass its `next_offset` to `get_run` as
`offset`. [Long calls](connecting.md#long-calls) says which runs stop when their call does.

### Over HTTP

Send `Authorization: Bearer TOKEN`. Arguments go in the path, the query or a JSON body. A route that
returns a run answers at once or, with `?wait=SECONDS` (up to {MAX_WAIT_S}), when the run stops
moving. An `Idempotency-Key` header sets `idempotency_key`.

| Other routes | Gives |
|-|-|
| `GET /v1/runs/{{run_id}}/events` | the run's state, then its events, as server-sent events |
| `POST /v1/chat/completions` | [OpenAI's chat protocol](openai-endpoint.md) |
| `GET /metrics` | figures for Prometheus; admins only |
| `GET /openapi.json` | the schema of every request and reply |
| `GET /health` | that the process is up; no token needed |
| `GET /ready` | what is degraded; 503 only without the database; no token needed |
| `/mcp` | MCP over Streamable HTTP |

An error is `{{"error": {{"code": CODE, "message": TEXT}}}}`."""

EXIT_MEANINGS = {
    ExitCode.OK: "Done.",
    ExitCode.FAILED: "The run failed or was cancelled, a budget refused it, or `doctor` found an "
    "error.",
    ExitCode.REFUSED: "Bad input, configuration or token.",
    ExitCode.LEFT_TO_YOU: "Handed back, waiting for you, or not verified.",
    ExitCode.UNAVAILABLE: "The database, Redis or the team server cannot be reached.",
    130: "Ctrl-C, which cancels the run that the command started.",
}


def table(headers, rows):
    def line(cells):
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(headers), "|-" * len(headers) + "|", *map(line, rows)])


def code_list(names):
    return ", ".join(f"`{name}`" for name in names)


def operation_rows():
    for operation in OPERATIONS:
        yield (
            f"`{operation.name}`" if operation.is_tool else "",
            f"`{operation.method} {operation.path}`",
            operation.description + (" Admins only." if operation.admin_only else ""),
        )


def argument_rows(schema, prefix=""):
    for name, field in schema.get("properties", {}).items():
        required = name in schema.get("required", ())
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        kind = code_list(field["enum"]) if "enum" in field else field["type"]
        meaning = field.get("description", "")
        yield f"`{prefix}{name}`", kind, "required" if required else default, meaning
        yield from argument_rows(field, f"{prefix}{name}.")
        yield from argument_rows(field.get("items", {}), f"{prefix}{name}[].")


def argument_sections():
    sharing = defaultdict(list)
    for operation in OPERATIONS:
        name = operation.name if operation.is_tool else f"{operation.method} {operation.path}"
        sharing[operation.request].append(name)
    for request, names in sharing.items():
        if rows := list(argument_rows(flat_schema(request))):
            yield f"### {code_list(names)}"
            yield table(["Argument", "Type", "Default", "Meaning"], rows)


def commands(group, path):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def parameter_row(parameter):
    if parameter.param_type_name == "argument":
        name = parameter.metavar
    else:
        name = " / ".join([*parameter.opts, *parameter.secondary_opts])
        name += f" {parameter.metavar}" if parameter.metavar else ""
    default = parameter.opts[0] if parameter.default is True else parameter.default
    shown = "" if default is None or default is False else f"`{default}`"
    return f"`{name}`", "required" if parameter.required else shown, parameter.help or ""


def command_sections():
    for name, command in commands(get_command(app), "modelyard"):
        yield f"### `{name}`"
        yield " ".join(command.help.split())
        if shown := [each for each in command.params if not each.hidden]:
            yield table(["Parameter", "Default", "Meaning"], map(parameter_row, shown))


def render():
    errors = ((status, f"`{error.code}`") for error, status in STATUSES.items())
    exits = ((int(code), EXIT_MEANINGS[code]) for code in [*ExitCode, 130])
    blocks = [
        INTRODUCTION,
        table(["Tool", "Route", "Does"], operation_rows()),
        CONVENTIONS,
        table(["Status", "Code"], errors),
        "## Arguments",
        *argument_sections(),
        "## Commands",
        table(["Exit code", "Meaning"], exits),
        *command_sections(),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
