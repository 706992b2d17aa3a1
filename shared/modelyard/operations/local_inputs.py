"""Request fields that name something on the user's machine.

A server never reads its own disk: `clients.local_inputs` resolves these where the user is.
"""

from typing import Annotated

from pydantic import AfterValidator, Field

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Strict

MAX_FILES = 200


def _absolute(path: str) -> str:
    if not (path.startswith("/") and len(path) <= 4096 and path.isprintable()):
        raise ValueError("should be the absolute path of a git repository")
    return path


RepoPath = Annotated[str, AfterValidator(_absolute)]


class WithFiles(Strict):
    """A request that can have files attached."""

    context: str = Field("", description="Material to read first.")
    files: tuple[str, ...] = Field((), max_length=MAX_FILES, description="Paths to attach.")

    @property
    def context_text(self) -> str:
        """The context, once a client has put the files' text into it."""
        if self.files:
            raise InvalidRequest(
                "this server cannot read your files. Send their text as context, or connect "
                "through `modelyard mcp` with MODELYARD_URL set, which reads them where you are"
            )
        return self.context


class WithRepo(Strict):
    """A request that can name a repository."""

    repo_path: RepoPath | None = None


class InRepo(WithRepo):
    """A request that needs a repository. The default is the one that its client was started in."""

    @property
    def repo(self) -> str:
        if self.repo_path is None:
            raise InvalidRequest("repo_path is required: give the repository's absolute path")
        return self.repo_path
