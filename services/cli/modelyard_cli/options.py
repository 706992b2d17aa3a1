"""Options and exit codes that several commands share."""

import sys
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from modelyard.base.errors import InvalidRequest
lazy from modelyard.base.credentials import redact
lazy from modelyard.base.parsing import parse_json
lazy from modelyard.base.secret_files import refuse_secret_file
lazy from modelyard.base.text import read_text

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Prompt = Annotated[
    list[str], Argument(metavar="PROMPT", help="The task, or - to read it from standard input.")
]
RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
Model = Annotated[
    str | None, Option("--model", "-m", metavar="MODEL", help="A name from `modelyard models`.")
]
Effort = Annotated[str | None, Option(metavar="LEVEL", help="low, medium, high or xhigh.")]
TaskType = Annotated[
    str | None, Option("--type", metavar="TYPE", help="The task's type, instead of judging it.")
]
Complexity = Annotated[int | None, Option(metavar="N", help="0 to 10, instead of scoring it.")]
Agent = Annotated[str | None, Option(metavar="ROLE", help="A name from `modelyard roles`.")]
Files = Annotated[
    list[str] | None, Option("--file", "-f", metavar="FILE", help="A file to attach; repeatable.")
]
Evidence = Annotated[
    Path | None, Option(metavar="FILE", help="A JSON list of other tools' reports.")
]
Tier = Annotated[
    Literal["quick", "balanced", "high", "reasoning"] | None,
    Option(
        "--tier", metavar="TIER", case_sensitive=False, help="quick, balanced, high or reasoning."
    ),
]
Tools = Annotated[Literal["full", "lean"], Option(metavar="SET", help="full or lean.")]
Unattended = Annotated[
    bool,
    Option("--unattended/--attended", help="Whether models stand in for hand-backs to you."),
]
Verify = Annotated[bool, Option("--verify", help="Have a model of another family check the work.")]
Repo = Annotated[
    Path | None, Option(metavar="DIR", help="The git repository for Codex to work in.")
]
LocalOnly = Annotated[
    bool | None,
    Option(
        "--local-only/--no-local-only",
        help="Send nothing to a hosted provider. Default: if a local model is named.",
    ),
]
MaxCost = Annotated[float | None, Option("--max-cost", metavar="USD", help="A hard cap on spend.")]
RepoOrHere = Annotated[
    Path | None, Option(metavar="DIR", help="The git repository. Default: the one that you are in.")
]
Deadline = Annotated[float | None, Option(metavar="SECONDS", help="Fail the run after this long.")]
Background = Annotated[bool, Option("--background", help="Print the run's id and leave it going.")]
IdempotencyKey = Annotated[
    str | None, Option(metavar="KEY", help="A retry with this key gets the same run.")
]


Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on.")]
Repos = Annotated[
    list[Path] | None,
    typer.Option(
        "--repo", metavar="DIR", help="A repository that agent CLIs may work in; repeatable."
    ),
]

STANDARD_INPUT = Path("-")
LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8787


class ExitCode(IntEnum):
    """The exit codes of every command but `gate`, which has its own."""

    OK = 0
    FAILED = 1
    REFUSED = 2  # bad input or configuration, as for a usage error
    LEFT_TO_YOU = 3  # handed back, waiting, or not verified
    UNAVAILABLE = 4


def text_of(words: list[str]) -> str:
    if words == ["-"]:
        return _without_credentials(_standard_input(), STANDARD_INPUT)
    return " ".join(words)


def text_in(file: Path, what: str) -> str:
    """The text of a file or, for `-`, of standard input, with no credentials."""
    refuse_secret_file(file)
    text = _standard_input() if file == STANDARD_INPUT else read_text(file)
    if not text.strip():
        raise InvalidRequest(f"{name_of(file)} is empty; write {what} in it")
    return _without_credentials(text, file)


def name_of(file: Path) -> str:
    return "standard input" if file == STANDARD_INPUT else str(file)


def _without_credentials(text: str, file: Path) -> str:
    redaction = redact(text, None)
    if redaction.lines:
        typer.echo(redaction.note(name_of(file)), err=True)
    return redaction.text


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InvalidRequest("standard input is not UTF-8 text; send it as UTF-8") from None


def absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().absolute())


def evidence_in(file: Path | None) -> Any:
    return file and parse_json(text_in(file, "a JSON list of evidence"), str(file))
