"""A run as Markdown, for a model or a person to read."""

import json
from collections import Counter
from collections.abc import Callable

from modelyard.base.text import dollars, fenced, one_line
from modelyard.base.validation import Json
from modelyard.domain.runs import ACTIVE, UNSETTLED
from modelyard.domain.views import RunView, StepView
from modelyard.render.commit_review import render_review
from modelyard.render.council import render_council
from modelyard.roles.status import blocked_reason
from modelyard.workflows.commit_review.workflow import COMMIT_REVIEW_KIND
from modelyard.workflows.council.consult import COUNCIL_KIND

CUT_SHORT = "Cut short at the token limit; raise max_tokens or continue the consult."
_IDS_SHOWN = 30

RENDERERS: dict[str, Callable[[RunView], str]] = {
    COUNCIL_KIND: render_council,
    COMMIT_REVIEW_KIND: render_review,
}


def render_run(run: RunView) -> str:
    if run.kind in RENDERERS and run.status not in ACTIVE:
        return RENDERERS[run.kind](run)
    sections = [*_body(run), "---", footer(run)]
    return "\n\n".join(section for section in sections if section)


def render_step(step: StepView) -> str:
    heading = f"### {step.id}{': ' + one_line(step.title, 200) if step.title else ''}"
    facts = f"{step.status.replace('_', ' ')}, {step.use_model or step.model}"
    lines = [f"{heading} ({facts})", *map(quoted, [*caveats(step), *filter(None, [step.error])])]
    if step.output is not None:
        lines.append(fenced(step.output))
    if step.status == "needs_context":
        lines.append("Give resume_run that context, or your own output.")
    if step.status == "handed_back":
        lines += ["Do this yourself, then give resume_run your output:", fenced(step.prompt or "")]
    return "\n\n".join(lines)


def caveats(step: StepView) -> list[str]:
    """What a reader should know before relying on a step's output."""
    said = [CUT_SHORT] if step.cut_short else []
    if (report := step.details.get("verification")) and report["verified"]:
        said.append(verification_line(report))
        said += (f"Advice: {issue}" for issue in report.get("qualityIssues", ()))
    if step.details.get("files") == [] and "commit" in step.details:
        said.append("It changed no file.")
    if step.error is None and (why := blocked_reason(step.agent_status, step.model)):
        said.append(why)
    return [*said, *step.notes, *(f"Concern: {concern}" for concern in step.concerns)]


def branch_line(result: Json) -> str:
    if not (branch := result.get("branch")):
        return ""
    size = f"{len(branch['files'])} files, +{branch['insertions']} -{branch['deletions']}"
    return f"The work is on the branch {branch['name']} ({size})."


def verification_line(report: Json) -> str:
    tries = f"after {report['iterations']} iteration{'s' * (report['iterations'] != 1)}"
    if report["verified"]:
        return f"Verified {tries}, with confidence {report['confidence']:.2f}."
    return f"Not verified {tries}."


def history_lines(report: Json) -> list[str]:
    outcomes = {True: " passed", False: " failed", None: ""}
    return [
        one_line(
            f"{entry['iteration']}. {entry['event']}{outcomes[entry.get('passed')]} "
            f"({entry['model']}): {'; '.join(entry.get('issues', ())) or entry.get('detail', '')}",
            400,
        )
        for entry in report["history"]
    ]


def quoted(text: str) -> str:
    return "> " + "\n> ".join(text.splitlines())


def footer(run: RunView) -> str:
    answered = dict.fromkeys(step.model for step in run.steps if step.status == "succeeded")
    attempts = [attempt for step in run.steps for attempt in step.attempts]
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
    estimated = any(each.estimated and each.cost_usd for s in run.steps for each in s.attempts)
    unknown = f" plus {run.unpriced_attempts} unpriced calls" if run.unpriced_attempts else ""
    return f"{'about ' if estimated else ''}{dollars(run.cost_usd)}{unknown}"


def status_counts(run: RunView) -> str:
    counts = Counter(step.status.replace("_", " ") for step in run.steps)
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def _body(run: RunView) -> list[str]:
    result = run.result or {}
    if run.status in ACTIVE:
        return _progress(run)
    if "delegateTo" in result:
        return ["## Handed back", result["instruction"], _as_json(result)]
    if "verified" in result:
        history = (f"- {line}" for line in history_lines(result))
        return [f"## {verification_line(result)}", render_step(run.steps[0]), "\n".join(history)]
    if "executionOrder" in result:
        return _routed_plan(result)
    if "output" in result:
        return [result["output"], *map(quoted, caveats(run.steps[-1]))]
    error = quoted(run.error.message) if run.error else ""
    heading = f"## {run.kind.capitalize()} {run.status}: {status_counts(run)}"
    return [heading, error, branch_line(result), *map(render_step, run.steps)]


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


def _routed_plan(plan: Json) -> list[str]:
    summary = plan["summary"]
    phase_of = {id: number for number, ids in enumerate(plan["executionOrder"], 1) for id in ids}
    rows = [
        [
            str(phase_of[task["id"]]),
            task["id"],
            task["title"] or task["description"],
            f"{task['taskType']} {task['complexity']['score']}/10",
            task["route"]["model"],
            ", ".join(task["dependencies"]),
        ]
        for task in sorted(plan["tasks"], key=lambda task: phase_of[task["id"]])
    ]
    header = [["Phase", "Id", "Task", "Type", "Model", "Needs"], ["---"] * 6]
    table = "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in header + rows)
    return [
        f"## Plan: {summary['totalTasks']} tasks in {summary['parallelGroups']} phases",
        table,
        f"Estimated cost: {estimate(summary['estimatedCostUsd'], summary['unpricedTasks'])}. "
        "Pass this plan to execute_routing_plan:",
        _as_json(plan),
    ]


def estimate(usd: float, unpriced_tasks: int) -> str:
    unknown = f", plus {unpriced_tasks} tasks with no known price" if unpriced_tasks else ""
    return dollars(usd) + unknown


def _cell(text: str) -> str:
    return one_line(text, 80).replace("\\", "\\\\").replace("|", "\\|")


def _as_json(value: Json) -> str:
    return fenced(json.dumps(value, ensure_ascii=False), "json")
