"""Read commits, trees and blobs. Nothing here looks at the working tree."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from modelyard.workspace.git import GitFailed, git

# `git replace` could show us other content than the commit's id stands for.
_AS_COMMITTED = frozendict({"GIT_NO_REPLACE_OBJECTS": "1"})


@dataclass(frozen=True)
class TreeEntry:
    """A path in a commit's tree, with its git mode and its object's id."""

    path: str
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        """Not a symlink, a submodule or a deletion."""
        return self.mode.startswith("100")

    @property
    def is_deleted(self) -> bool:
        return self.mode == "000000"


@dataclass(frozen=True)
class GitObjects:
    """Reads the object database of the repository at `root`."""

    root: Path

    def commit(self, name: str) -> str | None:
        """The full id of a commit that this clone has."""
        try:
            found = self._git("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        except GitFailed as error:
            if error.exit_code == 1:
                return None
            raise
        # A branch may be named like an id, and git would prefer it.
        commit = found.decode().strip()
        return commit if commit.startswith(name) else None

    def first_parent(self, commit: str) -> str | None:
        """A commit's first parent, from its own text: a shallow clone hides it everywhere else."""
        second_line = self._git("cat-file", "commit", commit).split(b"\n")[1]
        return second_line[7:].decode() if second_line.startswith(b"parent ") else None

    def tree(self, commit: str, paths: Sequence[str] = ()) -> list[TreeEntry]:
        entries = []
        for line in _fields(self._git("ls-tree", "-r", "-z", commit, "--", *paths)):
            facts, _, path = line.partition("\t")
            mode, _, object_id = facts.split()
            entries.append(TreeEntry(path, mode, object_id))
        return entries

    def changes(self, parent: str, commit: str) -> list[TreeEntry]:
        fields = _fields(self._git("diff-tree", "-r", "-z", "--no-renames", parent, commit))
        pairs = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        return [TreeEntry(path, mode, object_id) for (_, mode, _, object_id, _), path in pairs]

    def sizes(self, entries: Sequence[TreeEntry]) -> list[int]:
        lines = self._git("cat-file", "--batch-check", stdin=_ids(entries)).splitlines()
        return list(map(_size_in, lines))

    def contents(self, entries: Sequence[TreeEntry]) -> Iterator[bytes]:
        stream = BytesIO(self._git("cat-file", "--batch", stdin=_ids(entries)))
        for _ in entries:
            yield stream.read(_size_in(stream.readline()) + 1)[:-1]

    def attributes(
        self, commit: str, names: Sequence[str], paths: Sequence[str]
    ) -> set[tuple[str, str]]:
        """Each (path, name) whose attribute the commit sets."""
        # `check-attr --source` needs git 2.40, so the commit is read into an index of our own.
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            self._git("read-tree", commit, env=index)
            asked = "".join(f"{path}\0" for path in paths).encode()
            answer = self._git(
                "check-attr", "--cached", "--stdin", "-z", *names, stdin=asked, env=index
            )
        fields = _fields(answer)
        triples = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        return {(path, name) for path, name, value in triples if value in ("set", "true")}

    def _git(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        return git(self.root, *arguments, stdin=stdin, env=_AS_COMMITTED | (env or {}))


def _fields(output: bytes) -> list[str]:
    return output.decode(errors="replace").split("\0")[:-1]


def _ids(entries: Sequence[TreeEntry]) -> bytes:
    return "".join(f"{entry.id}\n" for entry in entries).encode()


def _size_in(header: bytes) -> int:
    object_id, *_, size = header.decode().split()
    if not size.isdigit():
        raise GitFailed(f"git cat-file failed: the object {object_id} is {size}")
    return int(size)
