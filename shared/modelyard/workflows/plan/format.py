"""A plan as a person writes it, or as `analyze_requirements` returns it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from modelyard.base.errors import InvalidRequest, TooLarge
from modelyard.base.parsing import parse_json
from modelyard.base.text import counted, one_line
from modelyard.base.validation import ModelName, Strict, Text, check_size, short_repr, suggest
from modelyard.domain.tasks import TaskType
from modelyard.engine.graph import layers
from modelyard.routing.router import RoutingConditions

MAX_TASKS = 5_000
MAX_DEPENDENCIES = 100_000


def as_id(value: Any) -> Any:
    """A number as the id that it stands for. Any other value is left for validation."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value).removesuffix(".0")
    if isinstance(value, str) and not value.strip().isprintable():
        raise ValueError(f"the id {short_repr(value)} has a line break or an invisible character")
    return value


def id_list(value: Any) -> Any:
    """Dependencies as a list, whether they were written as one, as its JSON or as a single id."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        return parse_json(value, "dependencies")
    if isinstance(value, list | tuple):
        return value
    return [] if value == "" else [value]


def check_task_count(count: int) -> None:
    if count > MAX_TASKS:
        raise TooLarge(f"the plan has {count:,} tasks, over the limit of {MAX_TASKS:,}; split it")


def check_dependency_count(count: int) -> None:
    if count > MAX_DEPENDENCIES:
        raise TooLarge(f"the plan has over {MAX_DEPENDENCIES:,} dependencies; split it")


def numbered(ids: Iterable[str]) -> list[str]:
    """Ids made distinct. Files that grow over time repeat them, so a second 4.1 becomes 4.1#2."""
    seen: Counter[str] = Counter()
    distinct = []
    for each in ids:
        seen[each] += 1
        distinct.append(each if seen[each] == 1 else f"{each}#{seen[each]}")
    return distinct


def not_run(reasons: Iterable[tuple[str, str]]) -> list[str]:
    """The notes on a file's tasks that its plan leaves out, given each one's id and reason."""
    ids = defaultdict(list)
    for task_id, reason in reasons:
        ids[reason].append(task_id)
    return [
        f"Left out as {reason}: {counted(len(each), 'task')} ({one_line(', '.join(each), 200)})."
        for reason, each in ids.items()
    ]


TaskId = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=128),
    BeforeValidator(as_id),
]
# Written by `analyze_requirements`, and taken back so that its plan can be run as it is.
Derived = Annotated[SkipJsonSchema[Any], Field(exclude=True)]


class PlanTask(Strict):
    """One task of a plan: what to do, what it depends on, and any overrides of routing."""

    id: TaskId
    title: str = Field("", max_length=500)
    description: Text
    dependencies: tuple[TaskId, ...] = ()
    model: ModelName | None = Field(None, description="Overrides routing.")
    agent: str | None = None
    taskType: TaskType | None = None
    write: bool | None = Field(None, description="Whether Codex edits repo_path for it.")
    verify: bool | None = None
    criteria: str = Field("", description="What verification holds it to.")
    complexity: SkipJsonSchema[int | None] = Field(None, ge=0, le=10)
    route: SkipJsonSchema[ModelName | None] = None
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)
    intent: Derived = None
    mcpTools: Derived = None

    @field_validator("dependencies", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return id_list(value)

    @field_validator("dependencies")
    @classmethod
    def _each_once(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(ids))

    @field_validator("complexity", mode="before")
    @classmethod
    def _the_score_in(cls, value: Any) -> Any:
        return value.get("score") if isinstance(value, dict) else value

    @field_validator("route", mode="before")
    @classmethod
    def _the_model_in(cls, value: Any) -> Any:
        # Our own `modelKey` is a rung, and only informs. Without a colon it chooses the model.
        match value:
            case {"model": "openrouter", "modelKey": str(alias)} if ":" not in alias:
                return alias
            case {"model": "copilot" | "requesty", "modelKey": str(alias)} if ":" not in alias:
                return f"{value['model']}:{alias}"
            case dict():
                return value.get("model")
        return value

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.description}" if self.title else self.description


class Plan(Strict):
    """A set of tasks whose dependencies have no cycle, and the context that they share."""

    title: str = Field("", max_length=500)
    context: str = Field("", description="Sent with every task.")
    tasks: tuple[PlanTask, ...]
    local_only: SkipJsonSchema[bool] = False
    verify: SkipJsonSchema[bool] = False
    # What was left out, or decided, when the plan was read from another tool's file.
    readingNotes: SkipJsonSchema[tuple[str, ...]] = ()
    executionOrder: Derived = None
    summary: Derived = None

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"tasks": value} if isinstance(value, list) else value

    @field_validator("tasks", mode="before")
    @classmethod
    def _within_limits(cls, tasks: Any) -> Any:
        """Refuse a huge plan at once, before each of its tasks is validated."""
        if isinstance(tasks, str):
            tasks = parse_json(tasks, "tasks")
        if not isinstance(tasks, list | tuple):
            raise ValueError("should be a list of tasks, each with an id and a description")
        check_task_count(len(tasks))
        # YAML aliases can make a small file stand for a great deal.
        values = [value for task in tasks if isinstance(task, dict) for value in task.values()]
        check_size(sum(len(value) for value in values if isinstance(value, str)), "the plan")
        check_dependency_count(sum(len(value) for value in values if isinstance(value, list)))
        return tasks

    @model_validator(mode="after")
    def _is_a_dag(self) -> Self:
        if not self.tasks:
            raise InvalidRequest("the plan has no tasks; give each an id and a description")
        ids = Counter(task.id for task in self.tasks)
        for task in self.tasks:
            if ids[task.id] > 1:
                raise InvalidRequest(f"duplicate task id {task.id!r}; give each task its own id")
            for needed in task.dependencies:
                if needed not in ids:
                    raise InvalidRequest(
                        f"task {task.id!r} depends on the unknown id {needed!r}; "
                        + suggest(needed, ids)
                    )
        self.phases()  # raises if there is a cycle
        return self

    def narrowed(self, conditions: RoutingConditions) -> RoutingConditions:
        """The conditions, made local-only if the plan is."""
        return conditions.model_copy(
            update={"local_only": self.local_only or conditions.local_only}
        )

    def verifies(self, task: PlanTask) -> bool:
        return (self.verify or bool(task.criteria)) if task.verify is None else task.verify

    def phases(self) -> list[list[str]]:
        return layers({task.id: task.dependencies for task in self.tasks})
