"""The answer check's prompts: for the verifier, and for a retry or an escalation."""

from collections.abc import Sequence

from modelyard.base.text import fenced
from modelyard.workflows.answer_check.verdicts import Judgement

_SHOWN_AGAIN_CHARS = 8000
_FORM = """\
Reply with one JSON object and nothing else:
{"passed": true or false, "confidence": 0 to 1, "summary": "one sentence", \
"issues": ["what is wrong"], "suggestions": ["what would put it right"], \
"evidence": ["a line of the output"]}"""


def spec_check(task: str, criteria: str, output: str) -> str:
    return _task_and_output(task, output) + (
        f"Does the output do all of the task, and meet these criteria?\n{fenced(criteria)}\n\n"
        f"{_FORM}\nA pass needs evidence: whole lines, copied from the output character for "
        "character, with nothing added. Each one is looked up in the output."
    )


def quality_check(task: str, output: str) -> str:
    return _task_and_output(task, output) + (
        "The output meets its requirements. Is it also well made: clear, idiomatic, no longer or "
        f"slower than it needs to be, and easy to change?\n\n{_FORM}"
    )


def ask_again(question: str, fault: str) -> str:
    return f"{question}\n\nAn earlier reply to this was thrown away, because {fault}."


def retry(task: str, output: str, judgement: Judgement) -> str:
    shown = "Its start" if len(output) > _SHOWN_AGAIN_CHARS else "It"
    return "\n\n".join(
        [
            task,
            f"An earlier answer was rejected. {shown} read:\n{fenced(output[:_SHOWN_AGAIN_CHARS])}",
            *_listed("What was wrong", judgement.issues or [judgement.summary or ""]),
            *_listed("What may put it right", judgement.suggestions),
            "Give the whole answer again, corrected.",
        ]
    )


def take_over(task: str, reason: str) -> str:
    return f"{task}\n\nAnother model gave this task up:\n{fenced(reason)}"


def _task_and_output(task: str, output: str) -> str:
    return f"The task was:\n{fenced(task)}\n\nThe output to judge is:\n{fenced(output)}\n\n"


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    bullets = "\n".join(f"- {item}" for item in items if item)
    return [f"{heading}:\n{fenced(bullets)}"] if bullets else []
