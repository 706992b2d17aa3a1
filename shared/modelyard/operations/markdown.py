"""A run as Markdown, for a model or a person to read."""

import json
from collections import Counter

from modelyard.operations.council import RENDERERS
from modelyard.runs.model import MOVING, Json
from modelyard.runs.views import RunView, StepView
from modelyard.text import dollars, fenced, one_line

CUT_SHORT = "Cut short at the token limit; raise max_tokens or continue the consult."
_IDS_SHOWN = 30


def render_run(run: RunView) -> str:
    if run.kind in RENDERERS and run.status not in MOVING:
        return RENDERERS[run.kind](run)
    sections = [*_body(run), "---", footer(run)]
    return "\n\n".join(section for section in sections if section)


def render_step(step: StepView) -> str:
    heading = f"### {step.id}{': ' + one_line(step.title, 200) if step.title else ''}"
    facts = f"{step.status.replace('_', ' ')}, {step.use_model or step.model}"
    lines = [f"{heading} ({facts})", *(f"> {note}" for note in caveats(step))]
    if step.error:
        lines.append(f"> {step.error}")
    if step.output is not None:
        lines.append(fenced(step.output))
    elif step.status == "handed_back":
        lines += ["Do this yourself, then give resume_run your output:", fenced(step.prompt or "")]
    return "\n\n".join(lines)


def caveats(step: StepView) -> list[str]:
    return [CUT_SHORT, *step.notes] if step.cut_short else step.notes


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


def tally(run: RunView) -> str:
    counts = Counter(step.status.replace("_", " ") for step in run.steps)
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def _body(run: RunView) -> list[str]:
    result = run.result or {}
    if run.status in MOVING:
        return _progress(run)
    if "delegateTo" in result:
        return ["## Handed back", result["instruction"], _as_json(result)]
    if "executionOrder" in result:
        return _routed_plan(result)
    if "output" in result:
        return [result["output"], *(f"> {note}" for note in caveats(run.steps[-1]))]
    error = f"> {run.error.message}" if run.error else ""
    heading = f"## {run.kind.capitalize()} {run.status}: {tally(run)}"
    return [heading, error, *map(render_step, run.steps)]


def _progress(run: RunView) -> list[str]:
    lines = [f"Run {run.id} is {run.status}: {tally(run)}. Call get_run for its result."]
    if run.note:
        lines.append(f"> {run.note}")
    for status in ("handed_back", "failed"):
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
