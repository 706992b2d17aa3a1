"""Write docs/reference.md from the code: uv run python scripts/write_reference.py"""

import json
from collections import Counter, defaultdict
from pathlib import Path

from typer.main import get_command

from modelyard.operations.base import RunOptions
from modelyard.operations.registry import OPERATIONS
from modelyard.operations.schemas import flat_schema
from modelyard_api.errors import STATUSES
from modelyard_api.openapi import MAX_WAIT_S
from modelyard_cli.main import app
from modelyard_cli.options import ExitCode
from modelyard_mcp.toolsets import TOOLSETS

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
returns a run answers at once or, with `?wait=SECONDS` (up to {MAX_WAIT_S}), once the run is no
longer active. An `Idempotency-Key` header sets `idempotency_key`.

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

# Schemas leave these out, to keep `tools/list` small.
MEANINGS = {
    "max_cost_usd": "A hard cap on the run's spend.",
    "deadline_s": "Fail the run after this long; up to 30 days.",
    "max_tokens": "The longest answer. Default: the effort's, or the tool's.",
    "repo_path": "The absolute path of a git repository.",
    "timeout": "Milliseconds; up to 600,000.",
    "timeout_ms": "Up to 600,000.",
    "complexity": "0 to 10, instead of scoring it.",
    "full_auto": "The same as `workspace-write`.",
    "execute_model": "A model of the provider in `execute_with`.",
    "verify_with": "A provider or a model. Default: the first of another family.",
    "verify_model": "A model of the provider in `verify_with`.",
    "agent_template": "A role, instead of the routed one.",
    "json": "Changes nothing: every result is structured.",
    "all": "Also the ended jobs before the newest 8.",
    "deep": "Probe the chairman and the members too.",
}
# An option that this many commands take is explained once.
SHARED_BY = 3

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
        meaning = field.get("description") or MEANINGS.get(name, "")
        yield f"`{prefix}{name}`", kind, "required" if required else default, meaning
        yield from argument_rows(field, f"{prefix}{name}.")
        yield from argument_rows(field.get("items", {}), f"{prefix}{name}[].")


def argument_sections():
    headers = ["Argument", "Type", "Default", "Meaning"]
    run_options = list(argument_rows(flat_schema(RunOptions)))
    yield "### Run options"
    yield table(headers, run_options)
    sharing = defaultdict(list)
    for operation in OPERATIONS:
        if operation.is_tool:
            sharing[TOOLSETS["full"].operations[operation.name].request].append(operation.name)
        else:
            sharing[operation.request].append(f"{operation.method} {operation.path}")
    for request, names in sharing.items():
        if rows := list(argument_rows(flat_schema(request))):
            yield f"### {code_list(names)}"
            if issubclass(request, RunOptions):
                yield "The [run options](#run-options), and:"
                rows = [row for row in rows if row not in run_options]
            yield table(headers, rows)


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
    headers = ["Parameter", "Default", "Meaning"]
    found = dict(commands(get_command(app), "modelyard"))
    rows = {
        name: [parameter_row(each) for each in command.params if not each.hidden]
        for name, command in found.items()
    }
    uses = Counter(row for of_one in rows.values() for row in of_one if row[0].startswith("`--"))
    shared = [row for row, count in uses.items() if count >= SHARED_BY]
    yield "### Shared options"
    yield table(headers, shared)
    for name, command in found.items():
        yield f"### `{name}`"
        yield " ".join(command.help.split())
        if own := [row for row in rows[name] if row not in shared]:
            yield table(headers, own)
        if common := [row[0].strip("`").split()[0] for row in rows[name] if row in shared]:
            yield f"[Shared](#shared-options): {code_list(common)}."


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
