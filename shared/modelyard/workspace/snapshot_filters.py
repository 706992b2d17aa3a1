"""Which files are left out of a review for their names alone.

A repository's own rules are read from the parent commit, so that a change cannot hide its files.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from modelyard.base.secret_files import is_secret
from modelyard.domain.snapshots import OmissionReason
from modelyard.workspace.objects import GitObjects

_IGNORE_FILES = (".llmignore", ".aiexclude", ".aiignore", ".cursorignore", ".codeiumignore")
_GENERATED = "linguist-generated"
_VENDORED = "linguist-vendored"
_GARBAGE_FOLDERS = frozenset({"node_modules", "__pycache__", ".git"})
_GARBAGE_FILES = frozenset(
    {
        "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock",
        "bun.lockb", "deno.lock", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock",
        "pixi.lock", "Cargo.lock", "go.sum", "Gemfile.lock", "composer.lock", "mix.lock",
        "Podfile.lock", "pubspec.lock", "Package.resolved", "packages.lock.json", "flake.lock",
        "gradle.lockfile", ".terraform.lock.hcl", ".DS_Store",
    }
)  # fmt: skip


def excluded_by_name(
    objects: GitObjects, parent: str | None, paths: Sequence[str]
) -> dict[str, OmissionReason]:
    """The first reason that applies to each of the paths that has one."""
    ignored = GitIgnoreSpec.from_lines(_ignore_rules(objects, parent) if parent else [])
    marked = objects.attributes(parent, [_GENERATED, _VENDORED], paths) if parent else set()

    def reason_for(path: str) -> OmissionReason | None:
        file = PurePosixPath(path)
        if is_secret(path):
            return "denied_secret"
        if file.name in _GARBAGE_FILES or not _GARBAGE_FOLDERS.isdisjoint(file.parts[:-1]):
            return "garbage"
        if ignored.match_file(path):
            return "ignored"
        if (path, _GENERATED) in marked:
            return "generated"
        if (path, _VENDORED) in marked:
            return "vendored"
        return "noise" if file.suffix.lower() == ".svg" else None

    return {path: reason for path in paths if (reason := reason_for(path))}


def _ignore_rules(objects: GitObjects, parent: str) -> list[str]:
    """The valid patterns in the first ignore file that the parent commit has."""
    found = {each.path: each for each in objects.tree(parent, _IGNORE_FILES) if each.is_file}
    first = [found[name] for name in _IGNORE_FILES if name in found][:1]
    rules = []
    for content in objects.contents(first):
        for line in content.decode("utf-8-sig", errors="replace").splitlines():
            with suppress(ValueError):  # git, too, skips a pattern that means nothing
                GitIgnoreSpec.from_lines([line])
                rules.append(line)
    return rules
