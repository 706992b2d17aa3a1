"""The files of a commit that are up for review, and an account of those that are not."""

from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt

from modelyard.base.credentials import redact
from modelyard.base.secret_files import is_secret
from modelyard.base.validation import Strict, short_repr

MAX_FILES = 100

OmissionReason = Literal[
    "denied_secret", "garbage", "ignored", "generated", "vendored", "noise",
    "too_large", "binary", "not_found", "not_a_file", "over_file_limit",
]  # fmt: skip


def _inside_the_repository(path: str) -> str:
    if not path or "\0" in path:
        raise ValueError(f"{short_repr(path)} is not a path")
    either_way = PureWindowsPath(path)  # it reads both kinds of slash
    if either_way.root or ".." in either_way.parts:
        raise ValueError(
            f"{short_repr(path)} could leave the repository; give it from the top, with no '..'"
        )
    return str(PurePosixPath(path))


TreePath = Annotated[str, AfterValidator(_inside_the_repository)]


class SnapshotRequest(Strict):
    """Ask git to read files from a commit: the `named` paths, or else those that it changed."""

    action: Literal["snapshot"] = "snapshot"
    snapshot_id: str
    named: tuple[TreePath, ...] | None = None
    max_chars: int


class SnapshotFile(Strict):
    """A file's path and its text at the commit."""

    path: str
    text: str


class Omission(Strict):
    """A file that was left out of a snapshot, and why."""

    path: str
    reason: OmissionReason
    origin: Literal["explicit", "discovered"]

    @classmethod
    def of(cls, path: str, reason: OmissionReason, named: tuple[str, ...] | None) -> Self:
        explicit = path in (named or ())
        return cls(path=path, reason=reason, origin="explicit" if explicit else "discovered")


class Snapshot(Strict):
    """The files of one commit that are to be reviewed, and those that were left out."""

    repo_root: str = ""
    commit: str = ""
    # Why the commit could not be read, if it could not.
    failure: str | None = None
    files: tuple[SnapshotFile, ...] = Field((), max_length=MAX_FILES)
    omitted: tuple[Omission, ...] = ()
    warnings: tuple[str, ...] = ()
    # Text beyond the request's limit is counted, and not sent.
    unsent_chars: NonNegativeInt = 0

    def without_secrets(self, named: tuple[str, ...] | None) -> Self:
        """This snapshot with files of secrets left out, and credentials in the others replaced.

        A server does this again, since the sender of a request may not have.
        """
        files, omitted, warnings = [], [*self.omitted], [*self.warnings]
        for file in self.files:
            if is_secret(file.path):
                omitted.append(Omission.of(file.path, "denied_secret", named))
                continue
            redaction = redact(file.text, file.path)
            files.append(SnapshotFile(path=file.path, text=redaction.text))
            if redaction.lines:
                warnings.append(redaction.note(file.path))
        changes = {"files": tuple(files), "omitted": tuple(omitted), "warnings": tuple(warnings)}
        return self.model_copy(update=changes)
