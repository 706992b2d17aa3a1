"""Request fields that name something on the user's machine. A server never reads its own disk."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Strict
from modelyard.workspace.attachments import attach
from modelyard.workspace.git import repository_at

MAX_FILES = 200


def _absolute(path: str) -> str:
    if not (path.startswith("/") and len(path) <= 4096 and path.isprintable()):
        raise ValueError("should be the absolute path of a git repository")
    return path


RepoPath = Annotated[str, AfterValidator(_absolute)]


class WithFiles(Strict):
    context: str = Field("", description="Material to read first.")
    files: tuple[str, ...] = Field((), max_length=MAX_FILES, description="Paths to attach.")

    @property
    def has_local_inputs(self) -> bool:
        return bool(self.files) or super().has_local_inputs

    def gathered(self) -> Self:
        context = "\n\n".join(filter(None, [self.context, attach(self.files)]))
        return super().gathered().model_copy(update={"context": context, "files": ()})

    @property
    def context_text(self) -> str:
        if self.files:
            raise InvalidRequest(
                "this server cannot read your files. Send their text as context, or connect "
                "through `modelyard mcp` with MODELYARD_URL set, which reads them where you are"
            )
        return self.context


class WithRepo(Strict):
    repo_path: RepoPath | None = None

    @property
    def has_local_inputs(self) -> bool:
        return self.repo_path is not None or super().has_local_inputs

    def gathered(self) -> Self:
        """A path that is not on this machine may be on a worker's."""
        request = super().gathered()
        if self.repo_path and Path(self.repo_path).exists():
            return request.model_copy(
                update={"repo_path": str(repository_at(Path(self.repo_path)))}
            )
        return request


class InRepo(WithRepo):
    """It needs a repository. For a client that was started inside one, that is the default."""

    @property
    def has_local_inputs(self) -> bool:
        return True

    def gathered(self) -> Self:
        if self.repo_path:
            return super().gathered()
        try:
            return (
                super().gathered().model_copy(update={"repo_path": str(repository_at(Path.cwd()))})
            )
        except InvalidRequest:
            raise InvalidRequest(
                f"repo_path is required: {Path.cwd()} is in no repository"
            ) from None

    @property
    def repo(self) -> str:
        if self.repo_path is None:
            raise InvalidRequest("repo_path is required: give the repository's absolute path")
        return self.repo_path
