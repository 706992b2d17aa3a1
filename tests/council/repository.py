"""A real git repository to verify."""

from copy import copy

from modelyard.operations.council import VERIFY
from tests.support.codex import Repo

APP = "def mean(values):\n    return sum(values) / len(values)\n"


class Repository(Repo):
    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def write(self, files):
        """A content of None deletes the file."""
        for name, content in files.items():
            file = self.folder / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all", "--force")  # whatever the user's own git ignores
        self.git("commit", "--allow-empty", "--message=change")

    def shallow_clone(self, depth):
        clone = copy(self)
        clone.folder = self.folder.with_name(f"clone-{depth}")
        clone.path = str(clone.folder)
        self.git("clone", f"--depth={depth}", self.folder.as_uri(), clone.path)
        return clone

    def request(self, **fields):
        """A verify request, as a client on this machine would send it."""
        fields = {"snapshot_id": self.head, "repo_path": self.path} | fields
        return VERIFY.parse(fields).gathered().model_dump(exclude_defaults=True)
