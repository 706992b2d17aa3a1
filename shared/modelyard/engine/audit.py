"""Read the rows that an audit is made of, and store people's feedback on verdicts."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from modelyard.base.validation import Json
from modelyard.domain.runs import RunStatus, SettledStep
from modelyard.domain.stats import FeedbackCount
from modelyard.engine.queries import owned_by
from modelyard.engine.rows import SETTLED_STEP_COLUMNS, settled_step
from modelyard.storage.database import Database
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import feedback, run_texts, runs, steps

_FEEDBACK_COUNTS = select(
    feedback.c.confidence, func.count(case((feedback.c.upheld, 1))), func.count()
).group_by(feedback.c.confidence)
_RECORD_FEEDBACK = upsert(
    feedback,
    lambda new: new.values(created_at=NOW).on_conflict_do_update(
        index_elements=["run_id"], set_={"upheld": new.excluded.upheld}
    ),
)
_WITH_RESULT = select(
    *runs.c["id", "kind", "status", "owner", "title", "created_at"], run_texts.c.result
).join_from(runs, run_texts)


class AuditedRun(NamedTuple):
    """A run with its result exactly as it is stored."""

    id: str
    kind: str
    status: RunStatus
    owner: str
    title: str
    created_at: float
    result: Json | None


class AuditRecord(NamedTuple):
    """All that a run's integrity hash covers."""

    run: AuditedRun
    input: Json
    steps: list[SettledStep]


class AuditStore:
    """Audited runs and their feedback. An `owner` of None is an admin, who sees everybody's."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def newest(
        self, kinds: Collection[str], owner: str | None, limit: int
    ) -> tuple[list[AuditedRun], int]:
        """The newest runs of these kinds, and how many there are in all."""
        chosen = runs.c.kind.in_(kinds) & owned_by(owner)
        newest = _WITH_RESULT.where(chosen).order_by(runs.c.created_at.desc()).limit(limit)

        def read(sql: Connection) -> tuple[list[AuditedRun], int]:
            total = sql.execute(select(func.count()).where(chosen)).scalar_one()
            return [AuditedRun._make(row) for row in sql.execute(newest)], total

        return await self._database.read(read)

    async def find(
        self, run_id: str, kinds: Collection[str], owner: str | None
    ) -> AuditRecord | None:
        chosen = (runs.c.id == run_id) & runs.c.kind.in_(kinds) & owned_by(owner)
        with_input = _WITH_RESULT.add_columns(run_texts.c.input).where(chosen)
        its_steps = select(*SETTLED_STEP_COLUMNS).where(steps.c.run_id == run_id)

        def read(sql: Connection) -> AuditRecord | None:
            if (row := sql.execute(with_input).first()) is None:
                return None
            in_order = sql.execute(its_steps.order_by(steps.c.position))
            return AuditRecord(
                AuditedRun._make(row[:-1]), row.input, list(map(settled_step, in_order))
            )

        return await self._database.read(read)

    async def feedback_counts(self) -> list[FeedbackCount]:
        return await self._database.read(_feedback_counts)

    async def record_feedback(self, run: AuditedRun, confidence: float, *, upheld: bool) -> int:
        """Store feedback in place of any earlier on that run, and return how much there is."""
        row = {"run_id": run.id, "owner": run.owner, "confidence": confidence, "upheld": upheld}

        def write(sql: Connection) -> int:
            sql.execute(_RECORD_FEEDBACK[sql.dialect.name], row)
            return sum(each.total for each in _feedback_counts(sql))

        return await self._database.write(write)


def _feedback_counts(sql: Connection) -> list[FeedbackCount]:
    return [FeedbackCount(*row) for row in sql.execute(_FEEDBACK_COUNTS)]
