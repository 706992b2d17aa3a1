"""Cleanups: git actions that wait in SQL for their repository's host, after a run has ended.

A cancel must end its run at once, even while that host is away. A cleanup outlives its run.
"""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select

from modelyard.domain.repos import GitAction
from modelyard.domain.runs import StepResult
from modelyard.engine.lifecycle import STORE_RESULT, load_history
from modelyard.engine.unit_of_work import Transactions, UnitOfWork
from modelyard.storage.tables import cleanups

_OF_THE_HOST = select(cleanups).where(cleanups.c.host == bindparam("host"))


class Cleanup(NamedTuple):
    """What is left to do for one run."""

    run_id: str
    owner: str
    action: GitAction


class CleanupStore:
    """The cleanups that are waiting."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    async def waiting_for(self, host: str) -> list[Cleanup]:
        return await self._transactions.database.read(lambda sql: _read(sql, host))

    async def finish(self, cleanup: Cleanup, done: StepResult) -> None:
        """Forget a cleanup, and add what came of it to its run's result."""
        await self._transactions.run(lambda unit: _finish(unit, cleanup, done), "bulk")


def _read(sql: Connection, host: str) -> list[Cleanup]:
    rows = sql.execute(_OF_THE_HOST, {"host": host})
    return [Cleanup(row.run_id, row.owner, GitAction.model_validate(row.action)) for row in rows]


def _finish(unit: UnitOfWork, cleanup: Cleanup, done: StepResult) -> None:
    run = unit.lock_run(cleanup.run_id)
    if cleanup not in _read(unit.sql, cleanup.action.location.host):
        return  # another process has finished it, or its run has been resumed
    unit.sql.execute(delete(cleanups).where(cleanups.c.run_id == cleanup.run_id))
    if run:
        workflow = unit.workflows[run.kind]
        if result := workflow.after_cleanup(load_history(unit, run), done):
            unit.sql.execute(STORE_RESULT, {"run": run.id, "result": workflow.dump_result(result)})
