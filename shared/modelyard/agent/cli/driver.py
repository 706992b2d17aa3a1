"""The base class of CLI drivers, which build a CLI's arguments and read its output."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from modelyard.agent.cli.process import ProcessExit
from modelyard.domain.messages import TokenUsage
from modelyard.domain.repos import AgentOptions
from modelyard.providers import failures
from modelyard.providers.base import ProgressSink

_CAUSES: frozendict[type[failures.ProviderFailure], re.Pattern[str]] = frozendict(
    {
        failures.AuthFailed: re.compile(
            r"401 unauthorized|not logged in|(log|sign) in again|no authentication|auth method",
            re.I,
        ),
        failures.ModelDenied: re.compile(r"\b40[13]\b|log ?in\b|authenticat", re.I),
        failures.NoBalance: re.compile(r"your usage limit(?! for)", re.I),
        # A CLI has retried a 429 by itself before it gives up.
        failures.ModelQuotaSpent: re.compile(r"\b429\b|usage limit|quota", re.I),
        failures.PromptTooLong: re.compile(r"context[ _](length|window)|too long", re.I),
        failures.CallerFault: re.compile(r"\b40[04]\b|invalid_request|model .{0,80}not", re.I),
    }
)


@dataclass
class CliDriver(ABC):
    """Builds the arguments for one run of a CLI, and collects its answer, usage and error.

    `folder` holds the task's files, and `scratch` is for files of ours.
    """

    # Asks, at no cost, whether the CLI can work.
    probe: ClassVar[tuple[str, ...]] = ("--version",)
    login_advice: ClassVar[str] = "start it by hand, and log in"

    model: str
    effort: str | None
    options: AgentOptions
    review_base: str | None
    folder: Path
    scratch: Path
    env: Mapping[str, str]
    sink: ProgressSink

    answer: str = ""
    usage: TokenUsage | None = None
    error: str | None = None

    @classmethod
    def can_use_repo(cls, options: AgentOptions) -> bool:
        return True

    @property
    def working_folder(self) -> Path:
        """Where the CLI is started."""
        return self.folder

    def prompt(self, request: str) -> str:
        """The text for the CLI's standard input."""
        return request

    @abstractmethod
    def arguments(self) -> list[str]:
        """The command line after the program's name.

        A value is joined to its flag with `=`, so that it cannot be read as another flag.
        """

    @abstractmethod
    def read(self, line: bytes) -> None:
        """Take in one line of the CLI's standard output."""

    def finish(self, ended: ProcessExit) -> None:  # noqa: B027
        """Take in whatever the CLI gives only at its end."""

    def check(self, ended: ProcessExit) -> None:
        """Raise a `ProviderFailure` unless the CLI ended well and gave an answer."""
        if ended.code or self.error:
            cause = self.error or " ".join(ended.stderr.split())[-300:] or "no reason given"
            # The model's id is the caller's own text, and says nothing of the cause.
            said = cause.replace(self.model, "MODEL") if self.model else cause
            kinds = (kind for kind, signs in _CAUSES.items() if signs.search(said))
            kind = next(kinds, failures.ProviderUnavailable)
            raise kind(f"exit {ended.code}: {cause}", usage=self.usage)
        if not self.answer.strip():
            raise failures.EmptyAnswer("the CLI gave no answer", usage=self.usage)
