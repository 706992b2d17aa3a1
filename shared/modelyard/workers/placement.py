"""Place work: find a worker for a step that cannot run here, and a host for a repository."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from posixpath import normpath

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import short_repr, suggest
from modelyard.domain.calls import Deferred
from modelyard.domain.repos import RepoLocation
from modelyard.domain.rungs import Rung
from modelyard.domain.workers import WorkerInfo, WorkerRequirements
from modelyard.workers.registry import Unserved, WorkerRegistry
from modelyard.workspace.git import repository_at

_PINNED_POLL_S = 2.0
_INCOMPLETE_REGISTRY_WAIT_S = 1.0


async def find_elsewhere(
    registry: WorkerRegistry,
    me: WorkerInfo,
    rung: Rung | None,
    requirements: WorkerRequirements,
    on_progress: Callable[[str], None],
) -> Deferred | Unserved:
    """Decide what becomes of work that this worker cannot do. A step with no model has no rung.

    It goes to a worker that can, waits for its repository's host, or has nowhere to go.
    """
    await registry.refresh()
    if any(worker.name != me.name for worker in registry.serving(rung, requirements)):
        return Deferred(0, elsewhere=True)
    why = registry.why_unserved(rung, requirements)
    if requirements.location and requirements.location.pinned:
        on_progress(f"waiting: {why}")
        return Deferred(_PINNED_POLL_S)
    if not (me.embedded or registry.is_complete):
        return Deferred(_INCOMPLETE_REGISTRY_WAIT_S)
    return why


@dataclass(frozen=True)
class RepoLocator:
    """Finds the host on which a user may work in a repository."""

    registry: WorkerRegistry
    # This process, if its one user may name any repository on its machine.
    own_worker: Callable[[], WorkerInfo] | None = None

    async def locate(self, user: str, repo_path: str, cli: str | None = None) -> RepoLocation:
        """The repository's location, on a host that runs `cli` if one is named."""
        if self.own_worker:
            repo = str(await asyncio.to_thread(repository_at, Path(repo_path)))
            me = self.own_worker().model_copy(update={"repos": [repo]})
            return _locate_among([me], user, repo, cli)
        alive = await self.registry.alive()
        return _locate_among([*alive, *self.registry.workers()], user, repo_path, cli)


def _locate_among(
    workers: Sequence[WorkerInfo], user: str, repo_path: str, cli: str | None
) -> RepoLocation:
    """Locate a repository on the user's own host if possible, and else on the first that has it."""
    repo = normpath(repo_path)
    usable = sorted((w for w in workers if w.is_open_to(user)), key=lambda w: w.owner is None)
    holders = [worker for worker in usable if repo in worker.repos]
    if not holders:
        known = sorted({path for worker in usable for path in worker.repos})
        start = f"worker --owner {user} --repo PATH"
        if any(worker.embedded for worker in usable):
            start = "serve --repo PATH"
        advice = f"{suggest(repo, known)} Or " if known else ""
        raise InvalidRequest(
            f"no worker that you may use has registered {short_repr(repo_path)}; "
            f"{advice}start `modelyard {start}` on its host"
        )

    for worker in holders:
        if cli is None or cli in worker.clis:
            return RepoLocation(host=worker.host, repo=repo)
    raise InvalidRequest(f"the host of {repo} does not run {cli}; install it there and log in")
