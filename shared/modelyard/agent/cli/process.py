"""The one way in which an agent CLI is started, fed, bounded and ended."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import cast

from modelyard.base.environment import AGENT_CLIS, child_environment
from modelyard.providers import failures

MAX_OUTPUT_BYTES = 64 * 1024 * 1024
_KEPT_ERROR_BYTES = 16 * 1024
# A shell script that reads a process group's id, and ends that group when its own input closes.
# The kernel closes that input when this process dies, so kill -9 is dealt with as a cancel is.
_WATCHDOG = """
read group || exit
read _
kill -s TERM -- "-$group" || exit
tenths=0
while [ $((tenths += 1)) -le 50 ]; do kill -s 0 -- "-$group" || exit; sleep 0.1; done
kill -s KILL -- "-$group"
"""


@dataclass(frozen=True)
class ProcessExit:
    """A process's exit code, and the end of its standard error."""

    code: int
    stderr: str


def minimal_environment() -> dict[str, str]:
    return child_environment(*AGENT_CLIS) | {"NO_COLOR": "1", "NO_BROWSER": "true"}


async def run_process(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    stdin: str,
    on_line: Callable[[bytes], None],
) -> ProcessExit:
    """Run a command, and pass each line of its standard output to `on_line`.

    However this ends, by a cancel or a timeout too, the command's whole process group has ended.
    """
    watchdog = await asyncio.create_subprocess_exec(
        "/bin/sh", "-c", _WATCHDOG,
        stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL,
        env={"PATH": os.environ.get("PATH", os.defpath)}, start_new_session=True,
    )  # fmt: skip
    watchdog_stdin = cast(asyncio.StreamWriter, watchdog.stdin)
    output = _Output(on_line)

    async def end_group() -> None:
        watchdog_stdin.close()
        await watchdog.wait()

    try:
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: output, *command, cwd=folder, env=env, start_new_session=True
        )
    except BaseException as error:
        await end_group()
        if isinstance(error, OSError):
            raise failures.ProviderUnavailable(f"cannot start {command[0]}: {error}") from None
        raise

    with closing(process):
        try:
            watchdog_stdin.write(f"{process.get_pid()}\n".encode())
            prompt = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            if not prompt.is_closing():  # a CLI that ends at once has closed it already
                prompt.write(stdin.encode())
            prompt.close()  # a CLI waits for the end of its input
            # Wait for its exit: a child left in the background could hold its output open.
            await output.over.wait()
        finally:
            await end_group()
        await asyncio.wait([output.closed], timeout=1)
        if output.size > MAX_OUTPUT_BYTES:
            raise failures.BrokenReply("the CLI's output is over the limit of 64 MB")
        return ProcessExit(process.get_returncode() or 0, output.stderr.decode(errors="replace"))


class _Output(asyncio.SubprocessProtocol):
    """Splits a process's standard output into lines, and keeps the end of its standard error."""

    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self.size = 0
        self.stderr = b""
        self.over = asyncio.Event()
        self.closed: asyncio.Future[None] = asyncio.Future()
        self._on_line = on_line
        self._line = bytearray()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        chunk = cast(bytes, data)
        self.size += len(chunk)
        if self.size > MAX_OUTPUT_BYTES:
            self.over.set()
        elif fd == 2:
            self.stderr = (self.stderr + chunk)[-_KEPT_ERROR_BYTES:]
        else:
            *ended, rest = chunk.split(b"\n")
            for part in ended:
                self._on_line(bytes(self._line + part))
                self._line.clear()
            self._line += rest

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1 and self._line and self.size <= MAX_OUTPUT_BYTES:
            self._on_line(bytes(self._line))

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
