"""The status block with which a role ends its answer: how to ask for it and how to read it."""

import re
from dataclasses import dataclass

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
    r" {0,3}(?:#{1,6} +|[-*] +)?(?P<open>[*_`]{0,4})(?P<label>status)"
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
_FIELD_IN_SUMMARY = re.compile(r"(?:^|\|)[*_ ]*+\w[\w ]{0,30}[*_]*:[*_]* \S")
# One last line to the reader, as in "Let me know if you have it", or a rule.
_SIGN_OFF = re.compile(r"(?=.*\b(?:I|me|you|hope|please|thanks)\b).{1,200}|[-*_=`]+", re.I)
_LIST_ITEM = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)]) ")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(?P<mark>`{3,}(?!.*`)|~{3,})(?P<info>.*)")
# The details that are shown with each status. Every status can have concerns.
_OWN_DETAILS = frozendict(NEEDS_CONTEXT=("needed",), BLOCKED=("blocked_by", "suggestion"))


@dataclass(frozen=True)
class _Block:
    """A text's last status line and its details, with what hints at whose they are."""

    status: AgentStatus
    before: str
    after: str
    # Whether the label, and the status, are in capitals as was asked.
    capitals: tuple[bool, bool]
    # "Done" and "Blocked" are anybody's words. `NEEDS_CONTEXT` and `BLOCKED_BY:` are not.
    has_own_words: bool
    # It has fields beside it or above it, as in "Status: Done | Due: Friday".
    is_in_a_record: bool
    has_earlier_lines: bool
    has_earlier_records: bool

    @property
    def is_the_models(self) -> bool:
        """Whether the model speaks of its own task here, and not of a ticket or a build."""
        stands_alone = not (self.is_in_a_record or self.has_earlier_lines)
        if self.after:
            is_at_an_edge = not self.before or bool(_SIGN_OFF.fullmatch(self.after))
            return all(self.capitals) and (self.has_own_words or (is_at_an_edge and stands_alone))
        if self.has_own_words:
            return True
        if all(self.capitals):
            return not (self.has_earlier_records and _FIELD_IN_SUMMARY.search(self.status.summary))
        return stands_alone and (any(self.capitals) or bool(self.status.summary))

    @property
    def can_be_removed(self) -> bool:
        """Whether it ends the text as was asked, and all its details are shown with its status."""
        details = self.status.model_fields_set - {"status", "summary", "concerns"}
        are_shown = details.issubset(_OWN_DETAILS.get(self.status.status, ()))
        return not self.after and (self.has_own_words or any(self.capitals)) and are_shown


def split_status(text: str) -> tuple[str, AgentStatus | None]:
    """The answer and its status. Only a closing block is taken out; any other line stays."""
    block = _last_block(text.split("\n"))
    if block is None or not block.is_the_models:
        return text, None
    return block.before if block.can_be_removed else text, block.status


def _last_block(lines: list[str]) -> _Block | None:
    fenced = _fenced_lines(lines)
    matches = {
        index: match
        for index, line in enumerate(lines)
        if index not in fenced and (match := _STATUS_LINE.match(line))
    }
    if not matches:
        return None
    start, match = matches.popitem()

    summary, *inline = _INLINE_DETAIL.split(_unwrap(match, "summary"))
    rest = inline + lines[start + 1 :]
    details, used = _read_details(rest)
    name = _name(match["status"]).upper()
    is_under_a_field = start > 0 and bool(_KEY_AND_VALUE.match(lines[start - 1]))
    earlier_summaries = (_unwrap(earlier, "summary") for earlier in matches.values())
    return _Block(
        AgentStatus.model_validate({"status": name, "summary": summary.strip(" |")} | details),
        before="\n".join(lines[:start]).rstrip(),
        after="\n".join(rest[used:]).strip(),
        capitals=(match["label"].isupper(), match["status"].isupper()),
        has_own_words="_" in name or bool(_INLINE_DETAIL.search(" ".join(["", *rest[:used]]))),
        is_in_a_record=is_under_a_field or bool(_FIELD_IN_SUMMARY.search(summary)),
        has_earlier_lines=bool(matches),
        has_earlier_records=any(map(_FIELD_IN_SUMMARY.search, earlier_summaries)),
    )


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
