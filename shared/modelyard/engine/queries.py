"""Read the record. An `owner` of None is an admin's view, which has everybody's runs."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, bindparam, func, select, true

from modelyard.base.errors import NotFound
from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, Call
from modelyard.domain.runs import RunEvent, RunStatus, StepResult
from modelyard.domain.views import PhaseView, RunSummary, RunView, Spending, SpendReport, StepView
from modelyard.engine.unit_of_work import STEPS_OF_THE_RUN, THE_RUN
from modelyard.routing.stats import WINDOW, Sample, Samples
from modelyard.storage.database import AnyRow
from modelyard.storage.tables import attempts, phases, run_texts, runs, spend, steps

_ATTEMPTS_FOR_QUALITY = 20_000

_PROGRESS = select(runs.c.owner, runs.c.status, runs.c.steps_settled, runs.c.steps_total).where(
    THE_RUN
)
_WITH_RESULT = select(runs, run_texts.c.result).join(run_texts).where(THE_RUN)
_WITH_INPUT = select(runs.c.owner, runs.c.kind, run_texts.c.input).join(run_texts).where(THE_RUN)
_ATTEMPTS = (
    select(attempts).where(attempts.c.run_id == bindparam("run")).order_by(attempts.c.started_at)
)
_STEPS = (
    select(steps.c.id, steps.c.title, steps.c.status, steps.c.depth.label("phase"))
    .add_columns(steps.c.needs, steps.c.model, steps.c.progress, steps.c.result)
    .where(STEPS_OF_THE_RUN)
    .order_by(steps.c.position)
)


def progress(sql: Connection, run_id: str, owner: str | None) -> RunEvent:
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
    every_attempt = [attempt for step in step_views for attempt in step.attempts]
    return RunView(
        **_summary(run),
        input_tokens=sum(attempt.input_tokens for attempt in every_attempt),
        output_tokens=sum(attempt.output_tokens for attempt in every_attempt),
        phases=_phases(sql, run_id) if run.steps_total > 1 else [],
        steps=step_views,
    )


def attempts_by_step(sql: Connection, run_id: str) -> defaultdict[str, list[Attempt]]:
    attempts = defaultdict(list)
    for row in sql.execute(_ATTEMPTS, {"run": run_id}):
        attempts[row.step_id].append(Attempt.model_validate(row._asdict()))
    return attempts


def summaries(
    sql: Connection,
    owner: str | None,
    status: RunStatus | None,
    kind: str | None,
    limit: int,
    offset: int,
) -> list[RunSummary]:
    newest = select(runs).where(owned_by(owner)).order_by(runs.c.created_at.desc())
    if status:
        newest = newest.where(runs.c.status == status)
    if kind:
        newest = newest.where(runs.c.kind == kind)
    return [RunSummary(**_summary(run)) for run in sql.execute(newest.limit(limit).offset(offset))]


def with_inputs(
    sql: Connection, owner: str | None, kinds: Collection[str], id_prefix: str, limit: int
) -> list[tuple[RunSummary, Json]]:
    """Newest first."""
    chosen = runs.c.kind.in_(kinds) & runs.c.id.startswith(id_prefix, autoescape=True)
    found = select(runs, run_texts.c.input).join(run_texts).where(chosen, owned_by(owner))
    rows = sql.execute(found.order_by(runs.c.created_at.desc()).limit(limit))
    return [(RunSummary(**_summary(run)), run.input) for run in rows]


def last_exchange(
    sql: Connection, run_id: str, owner: str | None
) -> tuple[str, Json, Call, StepResult | None]:
    """A run's kind and input, with the call and the result of its last step."""
    run = _find(sql, _WITH_INPUT, run_id, owner)
    last = select(steps.c.call, steps.c.result).where(steps.c.run_id == run_id)
    step = sql.execute(last.order_by(steps.c.position.desc()).limit(1)).one()
    result = StepResult.model_validate(step.result) if step.result else None
    return run.kind, run.input, Call.model_validate(step.call), result


def recent_samples(sql: Connection) -> Samples:
    columns = attempts.c["model", "task_type", "outcome", "latency_ms", "cost_usd", "passed"]
    newest = select(*columns).order_by(attempts.c.started_at.desc()).limit(_ATTEMPTS_FOR_QUALITY)
    samples: Samples = defaultdict(list)
    for model, task_type, outcome, latency_ms, cost_usd, passed in sql.execute(newest).all():
        if len(kept := samples[model, task_type or ""]) < WINDOW:
            if passed is not None:
                kept.append(Sample.of_verdict(passed))
            kept.append(Sample(outcome, latency_ms, cost_usd))
    return samples


def spending(
    sql: Connection, owner: str | None, since: str, models: Collection[str] | None
) -> SpendReport:
    chosen = (spend.c.day >= since) & (spend.c.owner == owner if owner else true())
    if models is not None:
        chosen &= spend.c.model.in_(models)
    sums = [func.sum(spend.c[name]).label(name) for name in Spending.model_fields]

    def by(key: ColumnElement[str]) -> dict[str, Spending]:
        rows = sql.execute(select(key, *sums).where(chosen).group_by(key).order_by(key))
        return {row[0]: Spending.model_validate(row._asdict()) for row in rows}

    return SpendReport(
        since=since, by_user=by(spend.c.owner), by_model=by(spend.c.model), by_day=by(spend.c.day)
    )


def owned_by(owner: str | None) -> ColumnElement[bool]:
    return runs.c.owner == owner if owner else true()


def _find(sql: Connection, query: Executable, run_id: str, owner: str | None) -> AnyRow:
    run = sql.execute(query, {"run": run_id}).first()
    if run is None or owner not in (None, run.owner):
        raise NotFound(f"there is no run {run_id}; list your runs to see their ids")
    return run


def _summary(run: AnyRow) -> dict[str, Any]:
    unknown = run.unpriced_attempts and not run.cost_usd
    return run._asdict() | {"cost_usd": None if unknown else round(run.cost_usd, 10)}


def _phases(sql: Connection, run_id: str) -> list[PhaseView]:
    opened = select(phases).where(phases.c.run_id == run_id)
    rows = sql.execute(opened.order_by(phases.c.opened_at, phases.c.number)).mappings()
    return [PhaseView.model_validate(row) for row in rows]
