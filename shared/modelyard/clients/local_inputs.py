"""Read the files and repositories that a request names, on the user's own machine."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from modelyard.base.errors import InvalidRequest
from modelyard.base.text import paragraphs
from modelyard.base.validation import Json, Strict
from modelyard.catalog.council import MAX_VERIFY_CHARS
from modelyard.clients.base import Client
from modelyard.domain.runs import RunEvent
from modelyard.operations.base import Operation
from modelyard.operations.commit_review import VerifyRequest, repository_remedy
from modelyard.operations.local_inputs import InRepo, WithFiles, WithRepo
from modelyard.workspace.attachments import attach
from modelyard.workspace.git import repository_at
lazy from modelyard.workspace.snapshots import read_snapshot


@dataclass(frozen=True)
class LocalInputClient:
    """A client that resolves each request's local inputs, and then passes it on."""

    client: Client

    async def call[Request: Strict, Response: BaseModel](
        self, operation: Operation[Request, Response], request: Request
    ) -> Response:
        if _has_local_inputs(request):
            request = await asyncio.to_thread(resolve_local_inputs, request)
        return await self.client.call(operation, request)

    def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        return self.client.events(run_id)


def resolve_local_inputs[Request: Strict](request: Request) -> Request:
    """The request with its files read and its repository found. This blocks."""
    changes: Json = {}
    if isinstance(request, WithFiles):
        changes |= {"context": paragraphs(request.context, attach(request.files)), "files": ()}
    if isinstance(request, VerifyRequest):
        changes |= _snapshot_fields(request)
    elif isinstance(request, WithRepo):
        changes["repo_path"] = _repo_path(request)
    return request.model_copy(update=changes)


def _has_local_inputs(request: Strict) -> bool:
    """Whether resolving would touch the disk. A request that names nothing is spared a thread."""
    if isinstance(request, VerifyRequest):
        return request.snapshot is None
    names_files = isinstance(request, WithFiles) and bool(request.files)
    names_repo = isinstance(request, WithRepo) and request.repo_path is not None
    return names_files or names_repo or isinstance(request, InRepo)


def _repo_path(request: WithRepo) -> str | None:
    """The top of the named repository. A path that is not on this machine may be on a worker's."""
    if request.repo_path and Path(request.repo_path).exists():
        return str(repository_at(Path(request.repo_path)))
    if request.repo_path is None and isinstance(request, InRepo):
        try:
            return str(repository_at(Path.cwd()))
        except InvalidRequest:
            raise InvalidRequest(
                f"repo_path is required: {Path.cwd()} is in no repository"
            ) from None
    return request.repo_path


def _snapshot_fields(request: VerifyRequest) -> Json:
    path = Path(request.repo_path or Path.cwd())
    if not path.exists():
        return {}  # it may be on a worker's machine
    with repository_remedy():
        root = repository_at(path)
    snapshot = read_snapshot(root, request.snapshot_request(MAX_VERIFY_CHARS))
    if not snapshot.failure and any(file.text for file in snapshot.files):
        # Where a clone lies is no part of the request, so that two clones' requests share a run.
        snapshot = snapshot.model_copy(update={"repo_root": ""})
    return {"snapshot": snapshot, "repo_path": None}
