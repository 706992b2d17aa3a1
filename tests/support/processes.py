"""Start a process, wait for it, and end it by its id."""

import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, timeout=30, interval=0.02):
    """The first true value that `check` gives."""
    give_up_at = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"still false after {timeout} s: {check}")
        time.sleep(interval)
    return value


class Process:
    def __init__(self, command, log: Path, ready: str, **options):
        self._command, self._log, self._ready, self._options = command, log, ready, options
        self.start()

    @property
    def pid(self):
        return self._process.pid

    @property
    def alive(self):
        return self._process.poll() is None

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def start(self):
        self._log.touch()
        self._earlier_starts = self.output.count(self._ready)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        return self

    def wait_until_ready(self):
        eventually(lambda: not self.alive or self.output.count(self._ready) > self._earlier_starts)
        assert self.alive, self.output
        return self

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def signal(self, number):
        self._process.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def wait(self, timeout=30):
        return self._process.wait(timeout)

    def kill(self):
        self._process.kill()
        self._process.wait()
