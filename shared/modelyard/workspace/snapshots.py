"""Take a snapshot of a commit: choose its files, filter them, and read what is left."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from modelyard.domain.snapshots import (
    MAX_FILES,
    Omission,
    OmissionReason,
    Snapshot,
    SnapshotFile,
    SnapshotRequest,
)
from modelyard.workspace.git import GitFailed
from modelyard.workspace.objects import GitObjects, TreeEntry
from modelyard.workspace.snapshot_filters import excluded_by_name

_MAX_FILE_BYTES = 5 * 1024 * 1024
_SNIFFED_BYTES = 8000
_READ_AT_ONCE = 20
_LISTED_FOR_EACH_REASON = 50
_NAMED_IN_A_WARNING = 10


def read_snapshot(root: Path, request: SnapshotRequest) -> Snapshot:
    objects = GitObjects(root)
    try:
        if commit := objects.commit(request.snapshot_id):
            snapshot = _SnapshotReader(objects, commit, request.named).snapshot(request.max_chars)
            return snapshot.without_secrets(request.named)
        failure = f"{root} has no commit {request.snapshot_id}; check the id, or fetch it"
    except GitFailed as error:
        failure = str(error)
    return Snapshot(repo_root=str(root), failure=failure)


class _SnapshotReader:
    """Reads one snapshot, and collects its omissions and warnings on the way."""

    def __init__(self, objects: GitObjects, commit: str, named: tuple[str, ...] | None) -> None:
        self._objects = objects
        self._commit = commit
        self._named = named
        self._left_out: dict[str, OmissionReason] = {}
        self._warnings: list[str] = []

    def snapshot(self, max_chars: int) -> Snapshot:
        parent = self._parent()
        entries = self._chosen(parent)
        self._left_out |= excluded_by_name(self._objects, parent, [entry.path for entry in entries])
        texts = self._read([entry for entry in entries if entry.path not in self._left_out])

        chars = sum(map(len, texts.values()))
        if chars > max_chars:
            texts = dict.fromkeys(texts, "")
        omitted = self._omissions()
        return Snapshot(
            repo_root=str(self._objects.root),
            commit=self._commit,
            files=tuple(SnapshotFile(path=path, text=text) for path, text in texts.items()),
            omitted=omitted,
            warnings=tuple(self._warnings),
            unsent_chars=chars if chars > max_chars else 0,
        )

    def _parent(self) -> str | None:
        parent = self._objects.first_parent(self._commit)
        if parent and not self._objects.commit(parent):
            instead = " Every file was taken as changed." if self._named is None else ""
            self._warnings.append(
                f"This shallow clone lacks the parent {parent[:12]}, so its ignore rules were not "
                f"applied.{instead} Fetch with a depth of 2."
            )
            return None
        return parent

    def _chosen(self, parent: str | None) -> list[TreeEntry]:
        if self._named is not None:
            entries = self._objects.tree(self._commit, self._named) if self._named else []
            self._note_unreadable_names(self._named, entries)
        elif parent:
            entries = self._objects.changes(parent, self._commit)
        else:
            entries = self._objects.tree(self._commit)

        skipped = [entry for entry in entries if not entry.is_file]
        self._warn("Deleted, so not reviewed", [each.path for each in skipped if each.is_deleted])
        links = [each.path for each in skipped if not each.is_deleted]
        self._warn("Symlinks and submodules were skipped", links)

        # Named files first, so that a large folder cannot push them over the limit.
        files = (entry for entry in entries if entry.is_file)
        return sorted(files, key=lambda entry: entry.path not in (self._named or ()))

    def _note_unreadable_names(self, named: Sequence[str], entries: Sequence[TreeEntry]) -> None:
        by_path = {entry.path: entry for entry in entries}
        for name in named:
            if name in by_path:
                if not by_path[name].is_file:
                    self._left_out[name] = "not_a_file"
            elif name != "." and not any(path.startswith(f"{name}/") for path in by_path):
                self._left_out[name] = "not_found"

    def _read(self, entries: Sequence[TreeEntry]) -> dict[str, str]:
        texts: dict[str, str] = {}
        while entries and (room := min(MAX_FILES - len(texts), _READ_AT_ONCE)):
            texts |= self._texts_of(entries[:room])
            entries = entries[room:]
        if entries:
            self._warnings.append(f"Only the first {MAX_FILES} files were read; name fewer.")
            self._left_out |= dict.fromkeys((entry.path for entry in entries), "over_file_limit")
        return texts

    def _texts_of(self, entries: Sequence[TreeEntry]) -> Mapping[str, str]:
        small = []
        for entry, size in zip(entries, self._objects.sizes(entries), strict=True):
            if size > _MAX_FILE_BYTES:
                self._left_out[entry.path] = "too_large"
            else:
                small.append(entry)

        texts = {}
        for entry, content in zip(small, self._objects.contents(small), strict=True):
            if b"\0" in content[:_SNIFFED_BYTES]:
                self._left_out[entry.path] = "binary"
            else:
                texts[entry.path] = content.decode(errors="replace")
        return texts

    def _omissions(self) -> tuple[Omission, ...]:
        """The files left out, but only some for each reason: node_modules would swamp the rest."""
        listed = []
        counts = Counter[str]()
        for path, reason in self._left_out.items():
            counts[reason] += 1
            if counts[reason] <= _LISTED_FOR_EACH_REASON or path in (self._named or ()):
                listed.append(Omission.of(path, reason, self._named))
        self._warnings += [
            f"{count} files were left out as {reason}; not all are listed."
            for reason, count in counts.items()
            if count > _LISTED_FOR_EACH_REASON
        ]
        return tuple(listed)

    def _warn(self, what: str, paths: Sequence[str]) -> None:
        if paths:
            unnamed = len(paths) - _NAMED_IN_A_WARNING
            more = f" and {unnamed} more" if unnamed > 0 else ""
            self._warnings.append(f"{what}: {', '.join(paths[:_NAMED_IN_A_WARNING])}{more}.")
