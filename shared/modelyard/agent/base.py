"""The interface of an agent: something that does one task in a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from modelyard.domain.messages import Completion
from modelyard.domain.repos import AgentOptions
from modelyard.providers.base import ModelRequest, ProgressSink


@dataclass(frozen=True)
class AgentTask:
    """One task for an agent. Its folder is ready, and somebody else commits what it leaves."""

    request: ModelRequest
    options: AgentOptions
    folder: Path
    # For a review of a branch, what to compare it with. None means the uncommitted changes.
    review_base: str | None = None


class Agent(Protocol):
    """Does a task in a folder that it is given. It knows nothing of git."""

    def can_use_repo(self, options: AgentOptions) -> bool:
        """Whether it may be shown a repository. If not, it is given an empty folder."""

    async def run(self, task: AgentTask, sink: ProgressSink) -> Completion:
        """Do the task, or raise a `ProviderFailure`."""
