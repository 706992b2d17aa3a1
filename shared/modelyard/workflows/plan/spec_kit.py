"""spec-kit's `tasks.md` as a plan: its unticked tasks, with the rest of the file as context."""

import re
import sys
from dataclasses import dataclass, field
from functools import cache

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from modelyard.base.errors import InvalidRequest
from modelyard.base.text import counted, one_line, paragraphs
from modelyard.base.validation import Json
from modelyard.workflows.plan.format import check_task_count, not_run, numbered
from modelyard.workflows.plan.spec_kit_order import TASK_ID, ListedTask, dependencies

_TASK = re.compile(
    rf"[^\w\[]{{0,6}}(?:\[(?P<box>[^P\]]{{0,2}})\]\s*)?(?P<struck>~~)?[^\w]{{0,4}}(?:Task )?"
    rf"(?P<id>{TASK_ID})(?:\*\*|__|[\]`])?[:.]?(?:\*\*)?(?P<rest>.*)"
)
_ANY_ID = re.compile(TASK_ID)
_LABELS = re.compile(r"\[(?:P|US\d+)\]")
_TITLE = re.compile(r"\btasks\b|\btask (?:list|breakdown)", re.I)
FRONT_MATTER = re.compile(r"\A\s*---\n.*?\n---\n", re.S)
_TICKS = frozenset("xX✓✔✅")
_BOX = re.compile(r"^[ \t]*[-*+] \[(.)\]", re.M)
# A task that is a heading has no box of its own.
_DONE_IN_HEADING = re.compile(r"[✓✔✅]|\[[xX]\]|\b(?:DONE|COMPLETED?)\b")
_DONE_IN_BODY = re.compile(r"^\W{0,8}status\W{1,12}(?:\[x\]|[✓✔✅]|done|complete)", re.I | re.M)


@dataclass
class _Found:
    """Where a task is in the file. `level` is 0 for a list's item, or else its heading's."""

    match: re.Match[str]
    start: int
    end: int
    level: int
    headings: tuple[str, ...]
    lines: list[str] = field(default_factory=list)

    @property
    def reason_not_to_run(self) -> str | None:
        box = (self.match["box"] or "").strip()
        if _TICKS.intersection(box) or (self.level and self._says_done()):
            return "finished"
        return "cancelled" if box == "-" or self.match["struck"] else None

    def _says_done(self) -> bool:
        body = "\n".join(self.lines)
        boxes = _BOX.findall(body)
        said = _DONE_IN_HEADING.search(self.match.string) or _DONE_IN_BODY.search(body)
        return bool(said or (boxes and _TICKS.issuperset(boxes)))

    @property
    def text(self) -> str:
        first = self.match["rest"].strip(" :-—")
        return "\n".join([first, *self.lines[1:]]).strip()


def plan_from_spec_kit(text: str) -> Json | None:
    """The plan in a `tasks.md`, or None if the text is some other document."""
    if not _ANY_ID.search(text):
        return None
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).replace("\xa0", " ")
    # Blanked, since its closing line would make a heading of it.
    markdown = FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    title, found = _find_tasks(_parser().parse(markdown))
    rest = _share_out(text.split("\n"), found)
    if not _is_task_list(title, found, share=1 - len(rest) / len(text)):
        return None

    ids = dict(zip(numbered(each.match["id"] for each in found), found, strict=True))
    left_out = {
        task_id: reason for task_id, each in ids.items() if (reason := each.reason_not_to_run)
    }
    notes = not_run(left_out.items())
    if len(left_out) == len(ids):
        raise InvalidRequest(" ".join(["no task is left to run.", *notes]))
    check_task_count(len(ids) - len(left_out))
    if unticked := _BOX.findall(rest).count(" "):
        notes.append(f"Sent only as context, having no task id: {counted(unticked, 'open item')}.")

    listed = [
        ListedTask(task_id, each.text, each.headings, is_open=task_id not in left_out)
        for task_id, each in ids.items()
    ]
    needs = dependencies(listed, rest)
    tasks = [_task(each, needs[each.id]) for each in listed if each.is_open]
    return {"title": one_line(title, 200), "context": rest, "tasks": tasks, "readingNotes": notes}


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt().disable(["inline", "lheading"])


def _find_tasks(tokens: list[Token]) -> tuple[str, list[_Found]]:
    """The file's first heading, and its tasks. Code blocks and comments hold none."""
    title = ""
    headings: dict[int, str] = {}
    items: list[_Found] = []
    sections: list[_Found] = []
    for index, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        if token.type == "heading_open":
            level, heading = int(token.tag[1]), tokens[index + 1].content
            title = title or heading
            headings = {above: name for above, name in headings.items() if 1 < above < level}
            if sections and sections[-1].level >= level:
                sections[-1].end = min(sections[-1].end, start)
            if (match := _TASK.match(heading)) and not _ANY_ID.match(
                match["rest"].lstrip("-\u2013 ")
            ):
                sections.append(_Found(match, start, sys.maxsize, level, tuple(headings.values())))
            elif level > 1 or heading != title:
                headings[level] = heading
        elif token.type == "list_item_open" and tokens[index + 1].type == "paragraph_open":
            match = _TASK.match(tokens[index + 2].content)
            if match and match["box"] is not None:
                items.append(_Found(match, start, end, 0, tuple(headings.values())))
    # A file with a section for each task may also have a box for each, in a checklist.
    boxed = {each.match["id"] for each in items}
    if sections and boxed <= {each.match["id"] for each in sections}:
        return title, _with_ticks(sections, items)
    only_sections = [each for each in sections if each.match["id"] not in boxed]
    return title, sorted([*items, *only_sections], key=lambda each: each.start)


def _with_ticks(sections: list[_Found], items: list[_Found]) -> list[_Found]:
    ticked = {each.match["id"]: each.match for each in items if each.reason_not_to_run}
    for section in sections:
        section.match = ticked.get(section.match["id"], section.match)
    return sections


def _is_task_list(title: str, found: list[_Found], share: float) -> bool:
    """Whether these are a task list's tasks, and not, say, a specification's test cases.

    `share` is the part of the file that they take up.
    """
    boxed = [each for each in found if not each.level]
    return bool(
        (found and _TITLE.search(title))
        or any(_LABELS.search(each.match["rest"]) for each in found)
        or any("phase" in heading.lower() for each in boxed for heading in each.headings)
        or (boxed and share > 0.5)
    )


def _share_out(lines: list[str], found: list[_Found]) -> str:
    """Give each task its lines, but for those of tasks within it. Returns all the others."""
    starts = {each.start: each for each in found}
    within: list[_Found] = []
    rest: list[str] = []
    for number, line in enumerate(lines):
        if number in starts:
            within.append(starts[number])
        while within and within[-1].end <= number:
            within.pop()
        (within[-1].lines if within else rest).append(line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(rest)).strip()


def _task(task: ListedTask, needs: list[str]) -> Json:
    text = task.text.replace("[P]", "", task.is_parallel).strip()
    if not text:
        raise InvalidRequest(f"task {task.id!r} is empty; say what to do")
    headings = " > ".join(one_line(heading, 200) for heading in task.headings)
    place = headings and f"It is {task.id}, under: {headings}"
    return {"id": task.id, "description": paragraphs(text, place), "dependencies": needs}
