"""Task Master's `tasks.json` as a plan: a task for each of its open tasks and subtasks."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal

from pydantic_core import to_json

from modelyard.base.errors import InvalidRequest
from modelyard.base.text import one_line, paragraphs
from modelyard.base.validation import Json, check_size, short_repr, suggest
from modelyard.workflows.plan.format import (
    Plan,
    PlanTask,
    as_id,
    check_dependency_count,
    check_task_count,
    id_list,
    not_run,
    numbered,
)

State = Literal["open", "finished", "cancelled", "on hold", "waiting for a task on hold"]

_DEFAULT_TAG = "master"
_OWN_KEYS = frozenset({"status", "details", "testStrategy", "subtasks", "priority"})
_STATES: frozendict[str, State] = frozendict(
    {
        **dict.fromkeys(["pending", "in-progress", "todo", "not-started"], "open"),
        # "review" is work that is complete, and waits for a person to look at it.
        **dict.fromkeys(["done", "completed", "complete", "review"], "finished"),
        **dict.fromkeys(["cancelled", "canceled"], "cancelled"),
        **dict.fromkeys(["deferred", "blocked"], "on hold"),
    }
)
# These say nothing about the work. Any key that is not listed is sent to the model as text.
_BOOKKEEPING = frozenset(
    {"status", "previousStatus", "priority", "subtasks", "parentId", "parentTaskId", "parentTask"}
    | {"isSubtask", "databaseId", "createdAt", "updatedAt", "meta", "metadata", "complexity"}
    | {"complexityScore", "complexityReasoning", "recommendedSubtasks", "expansionPrompt"}
)
_ORDER_KEY = re.compile(r"deps|depends|needs$|after$|requires$|blocked.?by", re.I)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|_")


def is_task_master(document: Any) -> bool:
    tasks = document.get("tasks") if isinstance(document, dict) else document
    if not isinstance(tasks, list):
        return bool(tags_in(document))
    return any(isinstance(task, dict) and task.keys() & _OWN_KEYS for task in tasks)


def tags_in(document: Any) -> dict[str, Json]:
    """The task lists of a tagged file, by tag. A bare file has none."""
    if not isinstance(document, dict) or isinstance(document.get("tasks"), list):
        return {}
    return {
        str(tag): each
        for tag, each in document.items()
        if isinstance(each, dict) and isinstance(each.get("tasks"), list)
    }


def plan_from_task_master(document: Json | list[Any], tag: str | None) -> Json:
    """The plan for a file or, if it has tags, for one of them."""
    _check_expanded_size(document)
    whole = {"tasks": document} if isinstance(document, list) else document
    notes = []
    if tags := tags_in(whole):
        tag = _chosen_tag(tags, tag)
        whole = {key: value for key, value in whole.items() if key not in tags} | tags[tag]
        if others := [other for other in tags if other != tag]:
            notes.append(f"This is the tag {tag!r}; `tag` or --tag picks {', '.join(others)}.")

    entries = [*_entries(task, number) for number, task in enumerate(whole["tasks"], 1)]
    ids = {entry.id for entry in entries}
    for entry in entries:
        entry.needs = [each if each in ids else _whole(each) for each in entry.needs]
    _hold_dependents(entries)
    notes += not_run((each.id, each.state) for each in entries if each.state != "open")
    to_run = [entry for entry in entries if entry.state == "open"]
    gone = ids - {entry.id for entry in to_run}
    check_task_count(len(to_run))
    # Each subtask is sent its task's text too.
    check_size(sum(len(each.parent.body) for each in to_run if each.parent), "the plan")
    tasks = [entry.as_task(gone) for entry in to_run]
    if entries and not tasks:
        raise InvalidRequest(" ".join(["no task is left to run.", *notes]))

    settings, text = _split_keys(whole, Plan.model_fields)
    context = paragraphs(_text(settings.get("context")), text)
    return settings | {"context": context, "tasks": tasks, "readingNotes": notes}


def _check_expanded_size(document: Any) -> None:
    """Refuse a document in which YAML's aliases stand for more than a request may hold."""
    size, unread = 0, [document]
    while unread:
        if isinstance(value := unread.pop(), str | list | dict):
            check_size(size := size + len(value), "the plan")
            if not isinstance(value, str):
                unread += value.values() if isinstance(value, dict) else value


def _chosen_tag(tags: dict[str, Json], named: str | None) -> str:
    if named is not None:
        if named not in tags:
            raise InvalidRequest(f"the plan has no tag {short_repr(named)}; {suggest(named, tags)}")
        return named
    filled = [tag for tag, each in tags.items() if each["tasks"]] or list(tags)[:1]
    if _DEFAULT_TAG in filled:
        return _DEFAULT_TAG
    if len(filled) > 1:
        raise InvalidRequest(f"pick one of the tags {', '.join(filled)} with `tag` or --tag")
    return filled[0]


@dataclass
class _Entry:
    """A task or a subtask, with its id and those of its dependencies written in full."""

    id: str
    fields: Json
    state: State
    needs: list[str]
    parent: _Entry | None = None
    subtasks: list[_Entry] = field(default_factory=list)

    @cached_property
    def title(self) -> str:
        return _text(self.fields.get("title"))

    @cached_property
    def body(self) -> str:
        _, details = _split_keys(self.fields, PlanTask.model_fields)
        return paragraphs(_text(self.fields.get("description")), details)

    @cached_property
    def settings(self) -> Json:
        """The keys that a plan's task takes. A subtask has its task's, but for the score."""
        own, _ = _split_keys(self.fields, PlanTask.model_fields)
        if isinstance(score := own.get("complexity"), str) and not score.isdecimal():
            del own["complexity"]  # a word such as "moderate"
        return self.parent.settings | {"complexity": None} | own if self.parent else own

    def as_task(self, gone: Collection[str]) -> Json:
        """The plan's task, which does not wait for the tasks that are `gone` from the plan."""
        return self.settings | {
            "id": self.id,
            "title": self.title,
            "description": paragraphs(self.body or self.title, self._place()),
            "dependencies": [needed for needed in self.needs if needed not in gone],
        }

    def _place(self) -> str:
        """How this task stands to its parent, or to its subtasks."""
        if parent := self.parent:
            return paragraphs(
                f"This is one part of task {parent.id}, which follows. Do only this part.",
                one_line(parent.title, 500),
                parent.body,
            )
        if not self.subtasks:
            return ""
        lines = (
            f"- {each.id} {each.title} ({'finished' if each.state == 'open' else each.state})"
            for each in self.subtasks
        )
        return "\n".join(["Leave these subtasks as they are, and do what else it needs:", *lines])


def _entries(task: Any, number: int) -> Iterator[_Entry]:
    """A task's subtasks and then the task, which waits for them."""
    task_id = _whole(_id_of(task, f"task number {number}"))
    parent = _Entry(task_id, task, _state_of(task, task_id), _needs_of(task))
    subtasks = task.get("subtasks") or []
    if not isinstance(subtasks, list):
        raise InvalidRequest(f"task {task_id!r}: subtasks should be a list")

    check_dependency_count(len(parent.needs) * len(subtasks))
    # People who edit the file by hand also write a subtask as a line of text.
    subtasks = [{"title": each} if isinstance(each, str) else each for each in subtasks]
    own_ids = numbered(
        _id_of(each, f"a subtask of task {task_id!r}", default=position)
        for position, each in enumerate(subtasks, 1)
    )
    if f"{task_id}.1" not in own_ids:  # or else 2.0 is the subtask before 2.1
        own_ids = numbered(map(_whole, own_ids))
    full_ids = {own: f"{task_id}.{own.removeprefix(f'{task_id}.')}" for own in own_ids}
    subtask_ids = set(full_ids.values())
    for own, subtask in zip(own_ids, subtasks, strict=True):
        # A plain number means a sibling if there is one, and otherwise a task.
        needs = [each if each in subtask_ids else _whole(each) for each in _needs_of(subtask)]
        needs = [each if each == own else full_ids.get(each, each) for each in needs]
        needs = [*parent.needs, *(each for each in needs if each not in (task_id, full_ids[own]))]
        state = _state_of(subtask, full_ids[own])
        if state == "open" or parent.state == "finished":
            state = parent.state
        parent.subtasks.append(_Entry(full_ids[own], subtask, state, needs, parent))
    parent.needs += (each.id for each in parent.subtasks if each.state == "open")
    yield from parent.subtasks
    yield parent


def _id_of(task: Any, which: str, default: int | None = None) -> str:
    if not isinstance(task, dict):
        raise InvalidRequest(f"{which} should be an object with an id and a title")
    if not isinstance(found := as_id(task.get("id", default)), str):
        raise InvalidRequest(f"{which} needs an id, which is a number or a text")
    return found.strip()


def _whole(number: str) -> str:
    """An id without the fraction that a spreadsheet or a script adds, as in 2.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", number)


def _needs_of(task: Json) -> list[str]:
    return [str(as_id(each)).strip() for each in id_list(task.get("dependencies") or [])]


def _state_of(task: Json, task_id: str) -> State:
    status = re.sub(r"[_ ]", "-", str(task.get("status") or "pending").strip().lower())
    if status not in _STATES:
        advice = suggest(status, _STATES)
        raise InvalidRequest(f"task {task_id!r} has the unknown status {status[:40]!r}; {advice}")
    return _STATES[status]


def _hold_dependents(entries: list[_Entry]) -> None:
    """Hold back every open task that depends on a task on hold, however indirectly."""
    dependents = defaultdict(list)
    for entry in entries:
        for needed in entry.needs:
            dependents[needed].append(entry)
    held = [entry for entry in entries if entry.state == "on hold"]
    while held:
        for entry in dependents[held.pop().id]:
            if entry.state == "open":
                entry.state = "waiting for a task on hold"
                held.append(entry)


def _split_keys(fields: Json, known: Collection[str]) -> tuple[Json, str]:
    """The keys that a plan takes, and the others as labelled text.

    A key that looks like a mistyped one of the first kind stays with those, to be refused.
    """
    settings, sections = {}, []
    for key, value in fields.items():
        if key in known:
            settings[key] = value
        elif key in _BOOKKEEPING or not value:
            continue
        elif key not in _OWN_KEYS and _looks_mistyped(str(key), known):
            settings[key] = value
        else:
            sections.append(f"{_WORD_START.sub(' ', str(key)).capitalize()}:\n{_text(value)}")
    return settings, paragraphs(*sections)


def _looks_mistyped(key: str, known: Collection[str]) -> bool:
    return bool(_ORDER_KEY.match(key) or get_close_matches(key[:100].lower(), known, cutoff=0.85))


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(f"- {each}" for each in value)
    if value is None or isinstance(value, str):
        return (value or "").strip()
    return to_json(value, fallback=str).decode()
