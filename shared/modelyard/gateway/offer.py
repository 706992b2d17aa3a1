"""What a process that runs steps is told to serve."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Offer:
    """Its host's CLIs and repositories are one user's, shared, or by default nobody's."""

    providers: Collection[str] | None = None
    repos: Collection[Path] = ()
    owner: str | None = None
    shared: bool = False
