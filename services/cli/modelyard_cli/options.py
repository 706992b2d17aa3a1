"""Options and exit codes that several commands share."""

import sys
from enum import IntEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    REFUSED = 2  # bad input or configuration, as for a usage error
    LEFT_TO_YOU = 3  # handed back, waiting, or not verified
    UNAVAILABLE = 4


AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Prompt = Annotated[list[str], Argument(help="The task, or - to read it from standard input.")]
RunId = Annotated[str, Argument(help="The run's id.")]
Model = Annotated[str | None, Option("--model", "-m", help="A name from `modelyard models`.")]
Effort = Annotated[str | None, Option(help="low, medium, high or xhigh.")]
TaskType = Annotated[str | None, Option("--type", help="The task's type, instead of judging it.")]
Complexity = Annotated[int | None, Option(help="0 to 10, instead of scoring it.")]
Agent = Annotated[str | None, Option(help="A role, instead of the routed one.")]
Unattended = Annotated[
    bool,
    Option("--unattended/--attended", help="Whether models stand in for hand-backs to you."),
]
Verify = Annotated[bool, Option("--verify", help="Have a model of another family check the work.")]
Repo = Annotated[Path | None, Option(help="The git repository for Codex to work in.")]
LocalOnly = Annotated[bool, Option("--local-only", help="Send nothing to a hosted provider.")]
MaxCost = Annotated[float | None, Option("--max-cost", metavar="USD", help="A hard cap on spend.")]
Deadline = Annotated[float | None, Option(metavar="SECONDS", help="Fail the run after this long.")]
Background = Annotated[bool, Option("--background", help="Print the run's id and leave it going.")]
IdempotencyKey = Annotated[str | None, Option(help="A retry with this key gets the same run.")]


def text_of(words: list[str]) -> str:
    return sys.stdin.read() if words == ["-"] else " ".join(words)


def absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().absolute())
