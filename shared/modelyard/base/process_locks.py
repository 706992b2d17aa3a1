"""Tell a paused process on this machine from a dead one, by a file that it keeps locked.

The kernel ends the lock when its process dies, and not while it sleeps or is stopped.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A younger file may be about to be locked by the process that has just made it.
_LEFTOVER_AFTER_S = 60.0


class ProcessLocks:
    """The lock files of the processes that share one data folder."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "processes"

    @contextmanager
    def held_by(self, name: str) -> Iterator[None]:
        """Show this process as alive, and remove the files that dead ones have left."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._remove_leftovers()
        with (self._folder / name).open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                (self._folder / name).unlink(missing_ok=True)

    def is_alive(self, name: str) -> bool:
        """Whether a process of this name exists here, be it running or paused."""
        try:
            with (self._folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError, IsADirectoryError:
            pass
        return False

    def _remove_leftovers(self) -> None:
        for file in self._folder.iterdir():
            with suppress(FileNotFoundError):
                is_old = file.stat().st_mtime < time.time() - _LEFTOVER_AFTER_S
                if is_old and not self.is_alive(file.name):
                    file.unlink()
