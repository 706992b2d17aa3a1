"""What councils and verifications leave in the record."""

from sqlalchemy import Connection, case, func, select

from modelyard.base.errors import Conflict, NotFound
from modelyard.domain.stats import FeedbackCount
from modelyard.engine.queries import owned_by
from modelyard.engine.unit_of_work import SETTLED_STEP_COLUMNS, settled_step
from modelyard.storage.database import AnyRow, Database
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import feedback, run_texts, runs, steps
from modelyard.workflows.commit_review.calibration import Curve, fit
from modelyard.workflows.commit_review.workflow import COMMIT_REVIEW_KIND
from modelyard.workflows.council.consult import COUNCIL_KIND
from modelyard.workflows.council.transcript import HASH, AuditEntry, Transcript, stages_of

_LISTED = 50
_IS_AUDITED = runs.c.kind.in_([COUNCIL_KIND, COMMIT_REVIEW_KIND])
_OUTCOMES = select(
    feedback.c.confidence, func.count(case((feedback.c.upheld, 1))), func.count()
).group_by(feedback.c.confidence)
_RECORD_FEEDBACK = upsert(
    feedback,
    lambda new: new.values(created_at=NOW).on_conflict_do_update(
        index_elements=["run_id"], set_={"upheld": new.excluded.upheld}
    ),
)


class AuditStore:
    """An `owner` of None is an admin's view, which has everybody's runs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def entries(self, owner: str | None) -> tuple[list[AuditEntry], int]:
        """The newest, and how many there are in all."""

        def read(sql: Connection) -> tuple[list[AuditEntry], int]:
            chosen = _IS_AUDITED & owned_by(owner)
            newest = (
                select(runs.c.id.label("verification_id"), run_texts.c.result)
                .add_columns(*runs.c["kind", "status", "title", "created_at"])
                .join_from(runs, run_texts)
                .where(chosen)
                .order_by(runs.c.created_at.desc())
            )
            total = sql.execute(select(func.count()).where(chosen)).scalar_one()
            return list(map(_entry, sql.execute(newest.limit(_LISTED)))), total

        return await self._database.read(read)

    async def transcript(self, run_id: str, owner: str | None) -> Transcript:
        def read(sql: Connection) -> Transcript:
            run = _find(sql, run_id, owner)
            in_order = select(*SETTLED_STEP_COLUMNS).order_by(steps.c.position)
            attempts = list(
                map(settled_step, sql.execute(in_order.where(steps.c.run_id == run_id)))
            )
            return Transcript(
                stages_of(run.input, attempts, run.result), (run.result or {}).get(HASH)
            )

        return await self._database.read(read)

    async def calibration(self) -> Curve:
        return fit(await self._database.read(_outcomes))

    async def record_feedback(self, run_id: str, owner: str | None, *, upheld: bool) -> int:
        """A second word on a verdict replaces the first. Returns how many records there are."""

        def write(sql: Connection) -> int:
            run = _find(sql, run_id, owner)
            if run.kind != COMMIT_REVIEW_KIND or run.status != "succeeded":
                raise Conflict(f"run {run_id} reached no verify verdict to uphold or overturn")
            record = {"owner": run.owner, "confidence": run.result["confidence"], "upheld": upheld}
            sql.execute(_RECORD_FEEDBACK[sql.dialect.name], record | {"run_id": run_id})
            return sum(each.total for each in _outcomes(sql))

        return await self._database.write(write)


def _find(sql: Connection, run_id: str, owner: str | None) -> AnyRow:
    whole = select(*runs.c["kind", "status", "owner"], *run_texts.c["input", "result"])
    chosen = whole.join_from(runs, run_texts).where(runs.c.id == run_id, _IS_AUDITED)
    if (run := sql.execute(chosen.where(owned_by(owner))).first()) is None:
        raise NotFound(
            f"there is no verification or council {run_id}; an audit with no id lists them",
            verification_id=run_id,
        )
    return run


def _entry(run: AnyRow) -> AuditEntry:
    result = run.result or {}
    outcome = result.get("verdict" if run.kind == COMMIT_REVIEW_KIND else "status")
    return AuditEntry.model_validate(
        run._asdict() | {"outcome": outcome, "tier": result.get("tier")}
    )


def _outcomes(sql: Connection) -> list[FeedbackCount]:
    return [FeedbackCount(*row) for row in sql.execute(_OUTCOMES)]
