"""The order of the tasks in spec-kit's `tasks.md`.

Tasks run in the file's order, as spec-kit's own `implement` command runs them. Neighbours that are
marked [P] run together, unless they name the same file. What the file states overrules both.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import suggest
from modelyard.engine.graph import layers
from modelyard.workflows.plan.format import check_dependency_count

# T012, and the suffixes with which people insert tasks: T012a, T012.1, T012-1 and T012-FIX.
TASK_ID = r"(?<![A-Za-z0-9])T-?\d{3,4}(?:[A-Za-z]\d?|[.-]\d\d?|-[A-Z]{2,})?(?![A-Za-z0-9])"

_IDS = re.compile(rf"({TASK_ID})(?: ?(?:[-\u2013—]|\.\.+|to|through) ?({TASK_ID}))?")
# Ids in a row, with only commas, "and" and short asides in brackets between them.
_LIST = re.compile(
    rf"[\s*_`:(\[]{{0,8}}(?:tasks? )?(?:{TASK_ID}(?: \([^()]{{0,60}}\)"
    r"|[\s,&+/*`\-\u2013—]|\.\.|and|to|through){0,8})+"
)
_NEEDS = re.compile(
    r"(?<!not )(?<!no )(?<!n't )\b(?:depends?(?: (?:up)?on)?|dependent on|dependenc(?:y|ies)|deps"
    r"|requires?|needs?|blocked by|prerequisites?|(?P<loose>after))\b",
    re.I,
)
_BLOCKS = re.compile(r"(?<!not )\b(?:blocks?|(?P<loose>before))\b|(?P<arrow>→|->)", re.I)
_CLAUSE_END = re.compile(r"[\n;|]|\. ")
_PATH = re.compile(r"(?<![\w./\[\]@-])[\w./\[\]@-]{1,200}/[\w.\[\]-]{1,100}\.\w{1,8}\b")


@dataclass(frozen=True)
class ListedTask:
    """A task as the file lists it, with the headings that it is under."""

    id: str
    text: str
    headings: tuple[str, ...]
    is_open: bool

    @property
    def is_parallel(self) -> bool:
        return "[P]" in self.text.partition("\n")[0]

    @property
    def paths(self) -> list[str]:
        return _PATH.findall(self.text.partition("\n")[0])


def dependencies(tasks: Sequence[ListedTask], prose: str) -> dict[str, list[str]]:
    """The open tasks that each open task waits for. `prose` is the file without its tasks."""
    stated = _Statements(tasks)
    for task in tasks:
        if task.is_open:
            stated.read_task(task)
    for clause in _CLAUSE_END.split(prose):
        stated.read_prose(clause)

    needs: dict[str, list[str]] = {}
    before: list[str] = []
    count = 0
    for group in _groups(_in_stated_order(tasks, stated.needs)):
        last_to_touch: dict[str, str] = {}
        for task in group:
            same_file = [last_to_touch[path] for path in task.paths if path in last_to_touch]
            needs[task.id] = list(dict.fromkeys([*before, *same_file, *stated.needs[task.id]]))
            last_to_touch |= dict.fromkeys(task.paths, task.id)
            check_dependency_count(count := count + len(needs[task.id]))
        before = [task.id for task in group] or before
    return needs


class _Statements:
    """The dependencies between open tasks that a file states in words."""

    def __init__(self, tasks: Sequence[ListedTask]) -> None:
        self._tasks = tasks
        self._positions = {task.id: position for position, task in enumerate(tasks)}
        self._count = 0
        self.needs: dict[str, list[str]] = defaultdict(list)

    def read_task(self, task: ListedTask) -> None:
        """Read "depends on T012, T013" and "blocks T020" in a task's own text."""
        for word in _NEEDS.finditer(task.text):
            listed = _list_after(word)
            if not word["loose"]:
                self._check_known(task, listed)
            self._add(self._ids_in(listed), [task.id], loose=bool(word["loose"]))
        for word in _BLOCKS.finditer(task.text):
            if not word["arrow"]:
                self._add([task.id], self._ids_in(_list_after(word)), loose=bool(word["loose"]))

    def read_prose(self, clause: str) -> None:
        """Read "T019 depends on T017", "Tests (T004-T007) before T008" and "T005 → T006"."""
        words = sorted(
            [*_NEEDS.finditer(clause), *_BLOCKS.finditer(clause)], key=lambda word: word.start()
        )
        edges = [0, *(*word.span() for word in words), len(clause)]
        parts = [clause[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        for word, (left, right) in zip(words, pairwise(parts), strict=True):
            # With more than one statement in a clause, it is unclear where each list ends.
            loose = len(words) > 1 or any(word.groupdict().values())
            if not loose:
                right = _list_after(word)
            first, then = (right, left) if word.re is _NEEDS else (left, right)
            self._add(self._ids_in(first), self._ids_in(then), loose=loose)

    def _check_known(self, task: ListedTask, listed: str) -> None:
        for first, last in _IDS.findall(listed):
            if not last and first not in self._positions:
                advice = suggest(first, self._positions)
                raise InvalidRequest(
                    f"task {task.id!r} depends on the unknown id {first!r}; {advice}"
                )

    def _ids_in(self, text: str) -> list[str]:
        ids = []
        for first, last in _IDS.findall(text):
            start, end = self._positions.get(first), self._positions.get(last or first)
            if start is not None and end is not None:
                ids += [task.id for task in self._tasks[start : end + 1] if task.is_open]
                self._spend(max(0, end - start))
        return ids

    def _add(self, first: list[str], then: list[str], *, loose: bool) -> None:
        """Make `then` wait for `first`.

        Loose words, as in "will pass after T020", count only where the file's order agrees.
        """
        self._spend(len(first) * len(then))
        for later in sorted(set(then) - set(first)):
            position = self._positions[later]
            self.needs[later] += (
                each for each in first if not loose or self._positions[each] < position
            )

    def _spend(self, pairs: int) -> None:
        """Bound the work that a file of many long ranges can cause."""
        self._count += pairs
        check_dependency_count(self._count)


def _list_after(word: re.Match[str]) -> str:
    found = _LIST.match(word.string, word.end())
    return found[0] if found else ""


def _in_stated_order(
    tasks: Sequence[ListedTask], needs: dict[str, list[str]]
) -> Iterator[ListedTask]:
    """The file's order, with each task put off until after those that it is said to need."""
    graph = {task.id: needs[task.id] for task in tasks}
    layers(graph)  # raises if there is a cycle
    positions = {task.id: position for position, task in enumerate(tasks)}
    sorter = TopologicalSorter(graph)
    sorter.prepare()
    ready: list[int] = []
    while sorter:
        for task_id in sorter.get_ready():
            heapq.heappush(ready, positions[task_id])
        yield (task := tasks[heapq.heappop(ready)])
        sorter.done(task.id)


def _groups(tasks: Iterator[ListedTask]) -> Iterator[list[ListedTask]]:
    """The open tasks of each run of [P] tasks under one heading; any other task is alone."""
    group: list[ListedTask] = []
    previous = None
    for task in tasks:
        joins = previous and previous.is_parallel and previous.headings == task.headings
        if not (joins and task.is_parallel):
            yield group
            group = []
        if task.is_open:
            group.append(task)
        previous = task
    yield group
