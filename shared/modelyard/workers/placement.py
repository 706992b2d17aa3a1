"""Find the host for a repository, among those that a user may use. No disk is read."""

from collections.abc import Sequence
from posixpath import normpath

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import short_repr, suggest
from modelyard.domain.repos import RepoLocation
from modelyard.domain.workers import WorkerInfo


def locate_repo(
    workers: Sequence[WorkerInfo], user: str, repo_path: str, cli: str | None
) -> RepoLocation:
    """The user's own host comes first, and after that the order of `workers`."""
    repo = normpath(repo_path)
    usable = sorted((w for w in workers if w.is_open_to(user)), key=lambda w: w.owner is None)
    holders = [worker for worker in usable if repo in worker.repos]
    if not holders:
        known = sorted({path for worker in usable for path in worker.repos})
        start = f"worker --owner {user} --repo PATH"
        if any(worker.embedded for worker in usable):
            start = "serve --repo PATH"
        raise InvalidRequest(
            f"no worker that you may use has registered {short_repr(repo_path)}; "
            + (f"{suggest(repo, known)} Or " if known else "")
            + f"start `modelyard {start}` on its host"
        )
    for worker in holders:
        if cli is None or cli in worker.clis:
            return RepoLocation(host=worker.host, repo=repo)
    raise InvalidRequest(f"the host of {repo} does not run {cli}; install it there and log in")
