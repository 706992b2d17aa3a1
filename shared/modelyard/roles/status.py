"""The status block with which a role ends its answer: how to ask for it and how to read it."""

import re

from modelyard.base.text import paragraphs
from modelyard.domain.calls import Call
from modelyard.domain.runs import AgentStatus, StepResult

STATUS_INSTRUCTION = """\
End your answer with one status line, outside any code block:

STATUS: <status> | <one-line summary>

The status is one of:
- DONE: the task is complete.
- DONE_WITH_CONCERNS: complete, with doubts. Add a line `CONCERNS: <the doubts>`.
- NEEDS_CONTEXT: no reasonable assumption can replace a missing fact. Add `NEEDED: <the fact>`.
- BLOCKED: you cannot do it. Add `BLOCKED_BY: <the cause>` and `SUGGESTION: <what to try>`.

Write nothing after that."""


# Four spaces or a tab would make the line an indented code block, and `>` a quotation.
_STATUS_LINE = re.compile(
    r" {0,3}(?:#{1,6} +|[-*] +)?(?P<open>[*_`]{0,4})status"
    r"(?P<middle>[*_` ]{0,5}[:\uff1a][*_`<\[ ]{0,8})"
    r"(?:[\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f? ?[*_`]{0,3})?"
    r"(?P<status>done\\?[_ -]with\\?[_ -]concerns|done|needs\\?[_ -]context|blocked)"
    r"(?P<close>[*_`>\]]{0,4})(?:\.?\s*$| *(?:\\?\||[:,.\u2013\u2014]|-+ |(?=\())(?P<summary>.*))",
    re.IGNORECASE | re.ASCII,
)
_DETAIL_LINE = re.compile(
    r" {0,4}(?:#{1,6} +|[-*] +)?(?P<open>[*_`]{0,4})"
    r"(?P<field>concerns|needed|blocked\\?[_ -]by|suggestion)s?"
    r"(?P<close>[*_` ]{0,5}[:\uff1a][*_`]{0,4}(?= |$)|[*_` ]{0,5}[:\uff1a])(?P<value>.*)",
    re.IGNORECASE | re.ASCII,
)
_INLINE_DETAIL = re.compile(r"(?<=[ |])(?=[*`]{0,2}(?:CONCERNS|NEEDED|BLOCKED_BY|SUGGESTION):)")
_KEY_AND_VALUE = re.compile(r"[-*\s]*+\w[\w ]{0,30}\**:\** \S")
_LIST_ITEM = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)]) ")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(?P<mark>`{3,}(?!.*`)|~{3,})(?P<info>.*)")


def split_status(text: str) -> tuple[str, AgentStatus | None]:
    """The answer without its status block, and the status. With no block, the text unchanged."""
    lines = text.split("\n")
    fenced = _fenced_lines(lines)
    for start in reversed(range(len(lines))):
        if start not in fenced and (match := _STATUS_LINE.match(lines[start])):
            break
    else:
        return text, None

    summary, *inline = _INLINE_DETAIL.split(_unwrap(match, "summary"))
    rest = inline + lines[start + 1 :]
    details, used = _read_details(rest)
    after = "\n".join(rest[used:]).lstrip("\r\n").rstrip()
    if _is_content(lines, start, followed=bool(after)):
        return text, None

    status = AgentStatus.model_validate(
        {"status": _name(match["status"]).upper(), "summary": summary.strip(" |")} | details
    )
    before = "\n".join(lines[:start]).rstrip()
    return paragraphs(before, after), status


def _is_content(lines: list[str], index: int, *, followed: bool) -> bool:
    """Whether a line like "Status: blocked" belongs to the answer, as in a report or in YAML."""
    line = lines[index]
    if "STATUS" in line or "|" in line:
        return False
    return followed or (index > 0 and _KEY_AND_VALUE.match(lines[index - 1]) is not None)


def _fenced_lines(lines: list[str]) -> set[int]:
    """The indexes of lines inside closed code fences. An open one must not hide the status."""
    fenced: set[int] = set()
    opening, opened_at = "", 0
    for index, line in enumerate(lines):
        if not (fence := _FENCE.match(line)):
            continue
        if not opening:
            opening, opened_at = fence["mark"], index
        elif fence["mark"].startswith(opening) and not fence["info"].strip():
            fenced.update(range(opened_at, index + 1))
            opening = ""
    return fenced


def _read_details(lines: list[str]) -> tuple[dict[str, str], int]:
    """The labelled fields at the head of `lines`, and how many lines they take."""
    values: dict[str, list[str]] = {}
    current: list[str] | None = None
    used = 0
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        if match := _DETAIL_LINE.match(line):
            current = values.setdefault(_name(match["field"]).lower(), [])
            current.append(_unwrap(match, "value").rstrip(" |"))
        elif current is None or _FENCE.match(line):
            break
        elif index == used or not any(current) or _LIST_ITEM.match(line):
            current.append(line.rstrip())
        else:
            break
        used = index + 1
    joined = {field: "\n".join(parts).strip() for field, parts in values.items()}
    return {field: value for field, value in joined.items() if value}, used


def _unwrap(match: re.Match[str], group: str) -> str:
    """The group's text, less the closing half of any emphasis around the whole line."""
    value: str = (match[group] or "").strip()
    closing = match["open"][::-1]
    if closing and closing not in match["close"] + (match.groupdict().get("middle") or ""):
        return value.removesuffix(closing).strip()
    return value


def _name(label: str) -> str:
    return re.sub(r"\\?[_ -]", "_", label)


def with_status(call: Call, result: StepResult) -> StepResult:
    """Move the status block out of an answer, if its call asked for one."""
    if result.output is None or not call.asks_for_status:
        return result
    answer, status = split_status(result.output)
    if status is None:
        return result
    concerns = list(result.concerns)
    if status.concerns or status.status == "DONE_WITH_CONCERNS":
        concerns.append(status.concerns or status.summary or "The model has unstated concerns.")
    output = answer or status.summary or result.output
    return result.model_copy(
        update={"output": output, "agent_status": status, "concerns": concerns}
    )


def blocked_reason(status: AgentStatus | None, model: str) -> str | None:
    """Why the model did not do its task, if it says that it did not."""
    if status and status.status == "NEEDS_CONTEXT":
        return f"{model} needs more context: {status.needed or status.summary}"
    if status and status.status == "BLOCKED":
        advice = f"; it suggests: {status.suggestion}" if status.suggestion else ""
        return f"{model} is blocked: {status.blocked_by or status.summary}{advice}"
    return None
