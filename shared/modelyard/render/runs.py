"""A run as Markdown, for a model or a person to read."""

import json
from collections import Counter

from modelyard.base.text import counted, dollars, fenced, one_line, paragraphs
from modelyard.domain.repos import CommitDetails
from modelyard.domain.runs import ACTIVE, UNSETTLED
from modelyard.domain.views import RunView, StepView
from modelyard.render.commit_review import render_review
from modelyard.render.council import render_council
from modelyard.roles.status import blocked_reason
from modelyard.workflows.answer_check.consult import VerifiedAnswer
from modelyard.workflows.answer_check.state import VerificationReport, verification_in
from modelyard.workflows.commit_review.workflow import COMMIT_REVIEW_KIND
from modelyard.workflows.consult import CONSULT_KIND
from modelyard.workflows.council.consult import COUNCIL_KIND
from modelyard.workflows.plan.routing import RoutedPlan
from modelyard.workflows.plan.tasks import RepoResult
from modelyard.workflows.plan.workflow import PLAN_KIND
from modelyard.workflows.registry import result_of
from modelyard.workflows.results import Answer, HandBack

CUT_SHORT = "Cut short at the token limit."
_IDS_SHOWN = 30

COUNCIL_KINDS = (COUNCIL_KIND, COMMIT_REVIEW_KIND)


def render_run(run: RunView) -> str:
    if run.kind in COUNCIL_KINDS and run.status not in ACTIVE:
        return render_council_run(run)
    return paragraphs(*_body(run), "---", footer(run))


def render_council_run(run: RunView) -> str:
    """A run of one of the `COUNCIL_KINDS`. These have a form of their own, with no footer."""
    return render_review(run) if run.kind == COMMIT_REVIEW_KIND else render_council(run)


def render_step(step: StepView) -> str:
    heading = f"### {step.id}"
    if step.title:
        heading += f": {one_line(step.title, 200)}"
    facts = f"{step.status.replace('_', ' ')}, {step.use_model or step.model}"
    lines = [f"{heading} ({facts})", *map(quoted, caveats(step))]
    if step.error:
        lines.append(quoted(step.error))
    if step.output is not None:
        lines.append(fenced(step.output))
    if step.status == "needs_context":
        lines.append("Give resume_run that context, or your own output.")
    if step.status == "handed_back":
        lines += ["Do this yourself, then give resume_run your output:", fenced(step.prompt or "")]
    return "\n\n".join(lines)


def caveats(step: StepView) -> list[str]:
    """What a reader should know before relying on a step's output."""
    lines = [CUT_SHORT] if step.cut_short else []
    if (report := verification_in(step.details)) and report.verified:
        lines.append(verification_line(report))
        lines += (f"Advice: {issue}" for issue in report.qualityIssues or ())
    if step.details and CommitDetails.model_validate(step.details).is_empty:
        lines.append("It changed no file.")
    if step.error is None and (why := blocked_reason(step.agent_status, step.model)):
        lines.append(why)
    return [*lines, *step.notes, *(f"Concern: {concern}" for concern in step.concerns)]


def cut_short_warning(run: RunView) -> str:
    """Which answers are unfinished, and how to get the rest; empty if all are whole."""
    if not (ids := [step.id for step in run.steps if step.cut_short]):
        return ""
    if run.kind == CONSULT_KIND:
        return "For the rest, continue the consult, or ask again with a higher max_tokens."
    if run.kind != PLAN_KIND:
        return ""
    more = f" and {len(ids) - _IDS_SHOWN} more" if len(ids) > _IDS_SHOWN else ""
    return (
        f"Cut short at the token limit: {', '.join(ids[:_IDS_SHOWN])}{more}. "
        "Split each such task or give it a higher max_tokens, and run the plan again."
    )


def branch_line(run: RunView) -> str:
    """Where a plan's work is; empty for any other run."""
    # Only this part is read, since the whole result may hold thousands of answers.
    if run.kind != PLAN_KIND or not (branch := RepoResult.model_validate(run.result or {}).branch):
        return ""
    size = f"{len(branch.files)} files, +{branch.insertions} -{branch.deletions}"
    return f"The work is on the branch {branch.name} ({size})."


def reading_notes(run: RunView) -> list[str]:
    """What a plan left out of the file that it was read from; nothing for any other run."""
    return (run.result or {}).get("readingNotes") or []


def verification_line(report: VerificationReport) -> str:
    tries = f"after {counted(report.iterations, 'iteration')}"
    if report.verified:
        return f"Verified {tries}, with confidence {report.confidence:.2f}."
    return f"Not verified {tries}."


def history_lines(report: VerificationReport) -> list[str]:
    lines = []
    for entry in report.history:
        outcome = {True: " passed", False: " failed", None: ""}[entry.passed]
        detail = "; ".join(entry.issues) or entry.detail
        line = f"{entry.iteration}. {entry.event}{outcome} ({entry.model}): {detail}"
        lines.append(one_line(line, 400))
    return lines


def quoted(text: str) -> str:
    return "> " + "\n> ".join(text.splitlines())


def footer(run: RunView) -> str:
    answered = dict.fromkeys(step.model for step in run.steps if step.status == "succeeded")
    attempts = [*step.attempts for step in run.steps]
    facts = [f"run {run.id}", run.status, *list(answered)[:8]]
    if attempts:
        facts += [f"{run.input_tokens:,} + {run.output_tokens:,} tokens", cost(run)]
    failures = Counter(f"{each.model} {each.outcome}" for each in attempts if each.outcome != "ok")
    if failures:
        listed = (
            name if count == 1 else f"{name} x{count}" for name, count in failures.most_common(8)
        )
        facts.append(f"failed attempts: {', '.join(listed)}")
    return " · ".join(facts)


def cost(run: RunView) -> str:
    if run.cost_usd is None:
        return "cost unknown"
    estimated = any(
        each.estimated and each.cost_usd for step in run.steps for each in step.attempts
    )
    unknown = f" plus {run.unpriced_attempts} unpriced calls" if run.unpriced_attempts else ""
    return f"{'about ' if estimated else ''}{dollars(run.cost_usd)}{unknown}"


def status_counts(run: RunView) -> str:
    counts = Counter(step.status.replace("_", " ") for step in run.steps)
    listed = ", ".join(f"{count} {status}" for status, count in counts.items())
    cut_short = sum(step.cut_short for step in run.steps)
    return f"{listed} ({cut_short} cut short)" if cut_short else listed


def _body(run: RunView) -> list[str]:
    if run.status in ACTIVE:
        return _progress(run)
    match result := result_of(run):
        case HandBack():
            return ["## Handed back", result.instruction, _result_as_json(run)]
        case VerifiedAnswer():
            history = "\n".join(f"- {line}" for line in history_lines(result))
            return [f"## {verification_line(result)}", render_step(run.steps[0]), history]
        case RoutedPlan():
            return [*_routed_plan(result), _result_as_json(run)]
        case Answer(output=str(output)):
            return [
                output,
                *map(quoted, filter(None, [*caveats(run.steps[-1]), cut_short_warning(run)])),
            ]
        case _:
            heading = f"## {run.kind.capitalize()} {run.status}: {status_counts(run)}"
            error = quoted(run.error.message) if run.error else ""
            notes = map(quoted, filter(None, [cut_short_warning(run), *reading_notes(run)]))
            return [heading, error, branch_line(run), *notes, *map(render_step, run.steps)]


def _progress(run: RunView) -> list[str]:
    lines = [
        f"Run {run.id} is {run.status}: {status_counts(run)}. "
        "Call get_run with wait for its result."
    ]
    if run.note:
        lines.append(f"> {run.note}")
    working = [step for step in run.steps if step.progress and step.status in UNSETTLED]
    lines += (quoted(f"{step.id}: {step.progress[-1]}") for step in working[:_IDS_SHOWN])
    for status in ("handed_back", "needs_context", "failed"):
        if ids := [step.id for step in run.steps if step.status == status][:_IDS_SHOWN]:
            lines.append(f"{status.replace('_', ' ').capitalize()}: {', '.join(ids)}")
    return lines


def _routed_plan(plan: RoutedPlan) -> list[str]:
    summary = plan.summary
    phase_of = {
        task_id: number for number, ids in enumerate(plan.executionOrder, 1) for task_id in ids
    }
    rows = [
        [
            str(phase_of[task.id]),
            task.id,
            task.title or task.description,
            f"{task.taskType} {task.complexity.score}/10",
            task.route.model,
            ", ".join(task.dependencies),
        ]
        for task in sorted(plan.tasks, key=lambda task: phase_of[task.id])
    ]
    header = [["Phase", "Id", "Task", "Type", "Model", "Needs"], ["---"] * 6]
    return [
        f"## Plan: {summary.totalTasks} tasks in {summary.parallelGroups} phases",
        "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in header + rows),
        *map(quoted, plan.notes),
        f"Estimated cost: {estimate(summary.estimatedCostUsd, summary.unpricedTasks)}. "
        "Pass this plan to execute_routing_plan:",
    ]


def estimate(usd: float, unpriced_tasks: int) -> str:
    unknown = f", plus {unpriced_tasks} tasks with no known price" if unpriced_tasks else ""
    return dollars(usd) + unknown


def _cell(text: str) -> str:
    return one_line(text, 80).replace("\\", "\\\\").replace("|", "\\|")


def _result_as_json(run: RunView) -> str:
    return fenced(json.dumps(run.result, ensure_ascii=False), "json")
