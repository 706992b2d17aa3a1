"""TODO."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class ProgressSink:
    """Hears of a call while it runs. The thread is known even if the call then fails."""

    on_progress: Callable[[str], None]
    thread: str | None = None
