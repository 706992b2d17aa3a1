"""Clean up after the runs that have ended unfinished in this machine's repositories."""

import asyncio
import time
from contextlib import suppress

import structlog

from modelyard.base.errors import Unavailable
from modelyard.domain.runs import StepResult
from modelyard.domain.workers import WorkerRequirements
from modelyard.engine.cleanups import Cleanup, CleanupStore
from modelyard.execution.executor import Executor
from modelyard.execution.pool import ProviderPool
from modelyard.providers.failures import CallerFault
from modelyard.workspace.actions import run_action
from modelyard.workspace.git import GitFailed

_TRY_AGAIN_AFTER_S = 60.0

log = structlog.get_logger()


class Cleaner:
    """Does the cleanups that wait for this host. Two processes may do the same one."""

    def __init__(self, store: CleanupStore, pool: ProviderPool, executor: Executor) -> None:
        self._store = store
        self._pool = pool
        self._executor = executor
        self._not_before: dict[str, float] = {}

    async def clean_up(self) -> None:
        with suppress(Unavailable):  # they stay in SQL
            for cleanup in await self._store.waiting_for(self._pool.machine.id):
                if self._is_due(cleanup) and (done := await asyncio.to_thread(self._do, cleanup)):
                    await self._store.finish(cleanup, done)

    def _is_due(self, cleanup: Cleanup) -> bool:
        return (
            self._pool.info.meets(WorkerRequirements(cleanup.owner, cleanup.action.location))
            and not self._executor.has_steps_of(cleanup.run_id)
            and time.monotonic() >= self._not_before.get(cleanup.run_id, 0)
        )

    def _do(self, cleanup: Cleanup) -> StepResult | None:
        """Do one cleanup, or return None if it has to wait. This blocks."""
        machine, action = self._pool.machine, cleanup.action
        machine.worktrees.remove_leftovers()
        if machine.worktrees.has_any_of(cleanup.run_id):
            return None  # another process has yet to end its step, which may still make a commit
        try:
            output, details = run_action(machine.folder_of(action.location), action)
        except CallerFault as gone:
            return StepResult(model=action.model, error=str(gone))
        except GitFailed as error:
            log.warning("cleanup_failed", run=cleanup.run_id, cause=str(error))
            self._not_before[cleanup.run_id] = time.monotonic() + _TRY_AGAIN_AFTER_S
            return None
        return StepResult(model=action.model, output=output, details=details)
