"""Run git. These calls block, so an event loop makes them in a thread."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from modelyard.base.environment import GIT, child_environment
from modelyard.base.errors import InvalidRequest
from modelyard.base.proxies import without_proxy_logins
from modelyard.base.text import one_line

# For what reads or writes a whole tree.
SLOW_S = 600.0

_FIXED_ENVIRONMENT = frozendict(
    LC_ALL="C", GIT_OPTIONAL_LOCKS="0", GIT_TERMINAL_PROMPT="0", GIT_LITERAL_PATHSPECS="1"
)
# A hook or a file monitor would run a repository's own programs outside any sandbox.
_NO_PROGRAMS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
# A step's result names its commit, so a power cut must not take the commit and leave the result.
_DURABLE = ("-c", "core.fsync=objects,reference", "-c", "core.fsyncMethod=batch")
_DISK_FULL = ("no space left on device", "out of diskspace", "quota exceeded")


class GitFailed(Exception):
    """A git command failed. `output` is what it wrote to standard output."""

    def __init__(self, message: str, exit_code: int | None = None, output: bytes = b"") -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.output = output

    @property
    def is_disk_full(self) -> bool:
        return any(words in str(self).lower() for words in _DISK_FULL)


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout_s: float = 10,
) -> bytes:
    """Run git in `folder`, and return its standard output.

    Paths among the arguments are literal names and not patterns, unless `env` says otherwise.
    """
    inherited = child_environment(*GIT)
    try:
        done = subprocess.run(
            ["git", "-C", folder, *_NO_PROGRAMS, *_DURABLE, *arguments],
            input=stdin,
            capture_output=True,
            env={**inherited, **_FIXED_ENVIRONMENT, **(env or {})},
            timeout=timeout_s,
        )
    except FileNotFoundError:
        raise GitFailed("git is not installed") from None
    except OSError as error:
        raise GitFailed(f"git {arguments[0]} could not start: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GitFailed(f"git {arguments[0]} took more than {timeout_s:g} s") from None
    if done.returncode:
        stderr = without_proxy_logins(done.stderr.decode(errors="replace"), inherited)
        cause = one_line(stderr, 300) or f"exit {done.returncode}"
        raise GitFailed(f"git {arguments[0]} failed: {cause}", done.returncode, done.stdout)
    return done.stdout


def git_text(folder: Path, *arguments: str, timeout_s: float = 10) -> str:
    return git(folder, *arguments, timeout_s=timeout_s).decode(errors="replace").removesuffix("\n")


def git_names(
    folder: Path, command: str, *arguments: str, env: Mapping[str, str] | None = None
) -> list[str]:
    """What a command lists, as the file system spells it: a name need not be UTF-8."""
    listed = git(folder, command, "-z", *arguments, env=env, timeout_s=SLOW_S)
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]


def repository_at(path: Path) -> Path:
    """The top of the working tree that holds `path`, with symlinks resolved."""
    try:
        return Path(git_text(path, "rev-parse", "--show-toplevel")).resolve()
    except GitFailed as error:
        raise InvalidRequest(f"{path} is not in a git repository ({error})") from None
