"""Read runs from SQL."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Executable, bindparam, select, true

from modelyard.accounting.usage import UsageTotals
from modelyard.base.errors import NotFound
from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt
from modelyard.domain.runs import RunEvent, RunStatus, StepResult, Work
from modelyard.domain.views import PhaseView, RunSummary, RunView, StepView
from modelyard.engine.rows import STEPS_OF_THE_RUN, THE_RUN, load_work
from modelyard.engine.shared_texts import has_references, name_shared, whole
from modelyard.storage.database import AnyRow, Database
from modelyard.storage.tables import attempts, phases, run_texts, runs, steps

_PROGRESS = select(runs.c.owner, runs.c.status, runs.c.steps_settled, runs.c.steps_total).where(
    THE_RUN
)
_WITH_RESULT = select(runs, run_texts.c.result).join(run_texts).where(THE_RUN)
_WITH_INPUT = select(runs.c.owner, runs.c.kind, run_texts.c.input).join(run_texts).where(THE_RUN)
_CONTEXT = select(run_texts.c.context).where(run_texts.c.run_id == bindparam("run"))
_ATTEMPTS = (
    select(attempts).where(attempts.c.run_id == bindparam("run")).order_by(attempts.c.started_at)
)
_STEPS = (
    select(steps.c.id, steps.c.title, steps.c.status, steps.c.depth.label("phase"))
    .add_columns(steps.c.needs, steps.c.model, steps.c.progress, steps.c.result)
    .where(STEPS_OF_THE_RUN)
    .order_by(steps.c.position)
)


class Exchange(NamedTuple):
    """A run's kind and stored input, with the work and the result of its last step."""

    kind: str
    input: Json
    work: Work
    result: StepResult | None


class RunReader:
    """Reads runs for their callers. An `owner` of None is an admin, who sees everybody's."""

    def __init__(self, database: Database) -> None:
        self._read = database.read

    async def progress(self, run_id: str, owner: str | None) -> RunEvent:
        """A run's status and counts. Like the rest, it raises `NotFound` for another's run."""
        return await self._read(lambda sql: _progress(sql, run_id, owner))

    async def view(self, run_id: str, owner: str | None) -> RunView:
        return await self._read(lambda sql: view(sql, run_id, owner))

    async def whole_prompt(self, run: RunView, prompt: str) -> str:
        """The prompt of one of a run's steps, with the shared texts that it refers to."""
        if not has_references(prompt):
            return prompt
        context = await self._read(lambda sql: sql.scalar(_CONTEXT, {"run": run.id}))
        outputs = {step.id: step.output for step in run.steps}
        return whole(prompt, name_shared(context or "", outputs))

    async def summaries(
        self, owner: str | None, status: RunStatus | None, kind: str | None, limit: int, offset: int
    ) -> list[RunSummary]:
        """A page of runs, newest first."""
        newest = select(runs).where(owned_by(owner)).order_by(runs.c.created_at.desc())
        if status:
            newest = newest.where(runs.c.status == status)
        if kind:
            newest = newest.where(runs.c.kind == kind)
        page = newest.limit(limit).offset(offset)
        return await self._read(
            lambda sql: [RunSummary(**_summary(run)) for run in sql.execute(page)]
        )

    async def with_inputs[Input: BaseModel](
        self,
        owner: str | None,
        kinds: Collection[str],
        input_type: type[Input],
        *,
        id_prefix: str = "",
        limit: int,
    ) -> list[tuple[RunSummary, Input]]:
        """The newest runs of these kinds, each with its input."""
        chosen = runs.c.kind.in_(kinds) & runs.c.id.startswith(id_prefix, autoescape=True)
        found = select(runs, run_texts.c.input).join(run_texts).where(chosen, owned_by(owner))
        newest = found.order_by(runs.c.created_at.desc()).limit(limit)
        rows = await self._read(lambda sql: sql.execute(newest).all())
        return [(RunSummary(**_summary(run)), input_type.model_validate(run.input)) for run in rows]

    async def last_exchange(self, run_id: str, owner: str | None) -> Exchange:
        return await self._read(lambda sql: _last_exchange(sql, run_id, owner))


def _progress(sql: Connection, run_id: str, owner: str | None) -> RunEvent:
    run = _find(sql, _PROGRESS, run_id, owner)
    return RunEvent(
        run_id=run_id,
        type="run",
        status=run.status,
        settled=run.steps_settled,
        total=run.steps_total,
    )


def view(sql: Connection, run_id: str, owner: str | None) -> RunView:
    # The run is read first: if it says that it has stopped, the steps read next are final.
    run = _find(sql, _WITH_RESULT, run_id, owner)
    step_rows = sql.execute(_STEPS, {"run": run_id}).all()
    attempts = attempts_by_step(sql, run_id)
    step_views = [
        StepView.model_validate(
            row._asdict()
            | (row.result or {})
            | {"attempts": attempts[row.id], "progress": row.progress or []}
        )
        for row in step_rows
    ]
    usage = UsageTotals.of([*step.attempts for step in step_views])
    return RunView(
        **_summary(run),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        phases=_phases(sql, run_id) if run.steps_total > 1 else [],
        steps=step_views,
    )


def attempts_by_step(sql: Connection, run_id: str) -> defaultdict[str, list[Attempt]]:
    attempts = defaultdict(list)
    for row in sql.execute(_ATTEMPTS, {"run": run_id}):
        attempts[row.step_id].append(Attempt.model_validate(row._asdict()))
    return attempts


def _last_exchange(sql: Connection, run_id: str, owner: str | None) -> Exchange:
    run = _find(sql, _WITH_INPUT, run_id, owner)
    last = select(steps.c.work, steps.c.result).where(steps.c.run_id == run_id)
    step = sql.execute(last.order_by(steps.c.position.desc()).limit(1)).one()
    result = StepResult.model_validate(step.result) if step.result else None
    return Exchange(run.kind, run.input, load_work(step.work), result)


def owned_by(owner: str | None) -> ColumnElement[bool]:
    return runs.c.owner == owner if owner else true()


def _find(sql: Connection, query: Executable, run_id: str, owner: str | None) -> AnyRow:
    run = sql.execute(query, {"run": run_id}).first()
    if run is None or owner not in (None, run.owner):
        raise NotFound(f"there is no run {run_id}; list your runs to see their ids")
    return run


def _summary(run: AnyRow) -> Json:
    usage = UsageTotals(unpriced_attempts=run.unpriced_attempts, cost_usd=run.cost_usd)
    return run._asdict() | {"cost_usd": usage.known_cost_usd()}


def _phases(sql: Connection, run_id: str) -> list[PhaseView]:
    opened = select(phases).where(phases.c.run_id == run_id)
    rows = sql.execute(opened.order_by(phases.c.opened_at, phases.c.number)).mappings()
    return [PhaseView.model_validate(row) for row in rows]
