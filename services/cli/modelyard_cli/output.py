"""Print results. Text from users and models is never read as markup or as terminal commands."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

from modelyard.base.text import one_line
from modelyard.domain.runs import ACTIVE, AWAITING_CALLER, UNSETTLED
from modelyard.domain.views import RunView, StepView
from modelyard.render.runs import (
    COUNCIL_KINDS,
    branch_line,
    caveats,
    cut_short_warning,
    estimate,
    footer,
    history_lines,
    render_council_run,
    render_step,
    status_counts,
    verification_line,
)
from modelyard.workflows.answer_check.consult import VerifiedAnswer
from modelyard.workflows.plan.routing import RoutedPlan, TaskRoute
from modelyard.workflows.plan.workflow import PLAN_KIND
from modelyard.workflows.registry import result_of
from modelyard.workflows.results import Answer, HandBack

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
STEP_HEADERS = ["Phase", "Id", "Status", "Model", ""]
STYLES = frozendict(
    {
        **dict.fromkeys(["succeeded", "ok", "ready", "closed"], "green"),
        **dict.fromkeys(["failed", "error", "open"], "red"),
        **dict.fromkeys(["waiting", *AWAITING_CALLER, "warning", "half-open"], "yellow"),
        **dict.fromkeys(["pending", "skipped", "held", "cancelled", "off"], "dim"),
        "running": "cyan",
    }
)


def sanitize(text: str) -> str:
    """Replace the control characters that a terminal would obey."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text.replace("\r\n", "\n"))


def print_out(text: str) -> None:
    """Print a result to standard output. Into a pipe or a file it goes exactly as it is."""
    print(sanitize(text) if sys.stdout.isatty() else text, flush=True)


def print_err(text: str) -> None:
    """Print a remark to standard error, where it does not mix with the result."""
    print(sanitize(text), file=sys.stderr)


def print_json(value: BaseModel) -> None:
    print_out(value.model_dump_json(indent=2))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    built = Table(box=None, pad_edge=False, header_style="bold")
    texts = [["" if cell is None else sanitize(str(cell)) for cell in row] for row in rows]
    for header, *cells in zip(headers, *texts, strict=True):
        # On a narrow terminal it is the prose that gives way: a folded id cannot be copied.
        longest_unbroken = 24 if header == "Id" else 10
        is_short = all(len(cell) <= longest_unbroken for cell in cells)
        built.add_column(header, overflow="fold", no_wrap=is_short)
    for row in texts:
        built.add_row(*map(_cell, headers, row, strict=True))
    return built


def _cell(header: str, text: str) -> Text:
    if header in ("Kind", "Task", "Title"):
        return Text(text, no_wrap=True, overflow="ellipsis")
    return Text(text, STYLES.get(text, ""))


def short_time(moment: datetime) -> str:
    """The time of day for today, and otherwise the date."""
    local = moment.astimezone()
    return local.strftime("%R" if local.date() == datetime.now().astimezone().date() else "%F")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, aside: bool = False
) -> None:
    stream = sys.stderr if aside else sys.stdout
    Console(file=stream, width=None if stream.isatty() else 240).print(table(headers, rows))


def print_plan(plan: RoutedPlan, *, aside: bool) -> None:
    tasks = {task.id: task for task in plan.tasks}
    rows = (
        (
            number if position == 0 else None,
            task.id,
            one_line(task.title or task.description, 48),
            f"{task.taskType} {task.complexity.score}/10",
            _route(task.route),
            ", ".join(task.dependencies),
        )
        for number, ids in enumerate(plan.executionOrder, 1)
        for position, task in enumerate(tasks[task_id] for task_id in ids)
    )
    print_table(["Phase", "Id", "Task", "Type", "Route", "Needs"], rows, aside=aside)

    summary = plan.summary
    show = print_err if aside else print_out
    for note in plan.notes:
        show(note)
    show(
        f"\n{summary.totalTasks} tasks in {summary.parallelGroups} phases, up to "
        f"{summary.maxParallelism} at once. Estimated cost: "
        f"{estimate(summary.estimatedCostUsd, summary.unpricedTasks)}.\n"
    )


def _route(route: TaskRoute) -> str:
    rung = (route.modelKey or "nothing available").removesuffix(":")
    return rung if rung == route.model else f"{route.model} → {rung}"


def print_run(run: RunView, *, as_json: bool) -> None:
    """Print a run. Answers go to standard output, and all else to standard error."""
    if as_json:
        print_json(run)
        return
    if run.status in ACTIVE:
        print_out(run.id)
        advice = f"{status_counts(run)}; `modelyard runs show {run.id} --follow` waits for it."
        print_err(run.note or advice)
    elif run.kind in COUNCIL_KINDS:
        print_out(render_council_run(run))
    else:
        _print_result(run)
    print_err(footer(run))


def _print_result(run: RunView) -> None:
    match result := result_of(run):
        case RoutedPlan():
            print_plan(result, aside=False)
        case Answer(output=str(output)):
            # What was rejected or given up is shown, but must not be piped on as an answer.
            show = print_err if run.status == "failed" else print_out
            show(output)
            _print_answer_notes(run, result)
        case HandBack():
            print_err(f"Handed back: {result.failureReason or 'routing leaves this task to you'}.")
        case _:
            _print_steps(run)


def print_progress(run: RunView) -> None:
    steps = sorted(run.steps, key=lambda step: step.phase)
    print_table(STEP_HEADERS, map(step_row, steps))
    print_err(run.note or f"{status_counts(run)}; --follow waits for it.")
    print_err(footer(run))


def step_row(step: StepView) -> Sequence[object]:
    return step.phase, step.id, step.status, step.model, latest_progress(step)


def latest_progress(step: StepView) -> str:
    return one_line(step.progress[-1], 70) if step.progress and step.status in UNSETTLED else ""


def _print_answer_notes(run: RunView, answer: Answer) -> None:
    step = run.steps[-1]
    lines = []
    if isinstance(answer, VerifiedAnswer):
        lines = history_lines(answer)
        if not answer.verified:
            lines.append(verification_line(answer))
    for line in filter(None, [*lines, *caveats(step), cut_short_warning(run), step.error]):
        print_err(line)
    if run.status == "waiting":
        _print_resume_advice(run)


def _print_steps(run: RunView) -> None:
    shown: list[str | None] = []
    if run.kind == PLAN_KIND:
        print_out("\n\n".join(map(render_step, run.steps)))
        print_err(f"\n{status_counts(run)}. {branch_line(run)}".rstrip())
        if warning := cut_short_warning(run):
            print_err(warning)
        if sys.stdout.isatty():
            shown = [step.error for step in run.steps]
    if run.error and run.error.message not in shown:
        print_err(run.error.message)
    _print_resume_advice(run)


def _print_resume_advice(run: RunView) -> None:
    if any(step.status == "needs_context" for step in run.steps):
        print_err(f"Go on with `modelyard runs resume {run.id} --context STEP=TEXT`.")
    elif any(step.status == "handed_back" for step in run.steps):
        print_err(f"Go on with `modelyard runs resume {run.id} --output STEP=FILE`.")
    elif any(step.status == "conflicted" for step in run.steps):
        print_err(f"Once the merge is committed, go on with `modelyard runs resume {run.id}`.")
    elif any(step.status == "over_budget" for step in run.steps) and run.max_cost_usd is not None:
        print_err(f"Raise the run's cap with `modelyard runs resume {run.id} --max-cost USD`.")
    elif any(step.status != "succeeded" for step in run.steps):
        print_err(f"Retry what is left with `modelyard runs resume {run.id}`.")
