"""Route each task of a plan on its own, and say what running it would take."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from modelyard.accounting.prices import BYTES_PER_TOKEN, cost_of
from modelyard.base.errors import InvalidRequest
from modelyard.base.text import one_line
from modelyard.base.validation import omitted_if
from modelyard.domain.calls import DEFAULT_MAX_TOKENS
from modelyard.domain.messages import TokenUsage
from modelyard.domain.rungs import CALLER, CODEX, Rung
from modelyard.domain.tasks import Features, TaskType
from modelyard.roles.library import ADVISORY_ROLES
from modelyard.routing.router import Route, Router, RoutingConditions
from modelyard.routing.tools import Recommendation, recommend_tools
from modelyard.workflows.answer_check.policy import EscalationPolicy
from modelyard.workflows.plan.format import Plan, PlanTask

Access = Literal["read", "write"]

_SANDBOXES = frozendict({"read": "read-only", "write": "workspace-write", None: None})
# For estimates. An answer's tokens include its reasoning.
_ANSWER_TOKENS = 4000
_VERDICT_TOKENS = 500


class Complexity(BaseModel):
    """A task's complexity score from 0 to 10, with what it was based on."""

    score: int
    features: Features
    indicators: tuple[str, ...]


class TaskRoute(BaseModel):
    """The model that a task is routed to, and why. `modelKey` is its first available rung."""

    model: str
    reason: str
    modelKey: str | None = None
    sandbox: str | None = None


class RoutedTask(BaseModel):
    """A plan's task, with its classification and its route."""

    id: str
    title: str
    description: str
    dependencies: tuple[str, ...]
    model: str | None = None
    write: bool | None = None
    verify: bool | None = None
    criteria: str | None = None
    max_tokens: int | None = omitted_if(None)
    complexity: Complexity
    taskType: TaskType
    intent: str | None = None
    agent: str | None = None
    route: TaskRoute
    mcpTools: list[Recommendation]


class PlanSummary(BaseModel):
    """A routed plan's size, parallelism, models and estimated cost."""

    totalTasks: int
    modelDistribution: dict[str, int]
    parallelGroups: int
    maxParallelism: int
    mcpServersRecommended: list[str]
    estimatedCostUsd: float
    unpricedTasks: int
    # The tasks that may take the output of a local-only task to a hosted model.
    tasksSentLocalOutput: tuple[str, ...] = omitted_if(())


class RoutedPlan(BaseModel):
    """A plan whose tasks are routed and ordered in phases. It can be run as it is."""

    title: str
    context: str
    local_only: bool
    tasks: list[RoutedTask]
    executionOrder: list[list[str]]
    summary: PlanSummary
    readingNotes: tuple[str, ...] = omitted_if(())

    @property
    def notes(self) -> list[str]:
        """What to tell the user beside the table of tasks."""
        if not (readers := self.summary.tasksSentLocalOutput):
            return list(self.readingNotes)
        leaving = (
            f"Local tasks' output may reach hosted models, in {one_line(', '.join(readers), 200)}. "
            "To keep it local, set local_only."
        )
        return [*self.readingNotes, leaving]


@dataclass(frozen=True)
class Assignment:
    """How a task is to be run: its route, token limit, answer check and repository access."""

    task: PlanTask
    route: Route
    max_tokens: int
    verify: bool
    access: Access | None


def assign(
    router: Router, plan: Plan, conditions: RoutingConditions, *, in_repo: bool
) -> list[Assignment]:
    return [_assign(router, plan, task, conditions, in_repo) for task in plan.tasks]


def route_plan(
    router: Router, plan: Plan, conditions: RoutingConditions, *, in_repo: bool = False
) -> RoutedPlan:
    conditions = plan.narrowed(conditions)
    assignments = assign(router, plan, conditions, in_repo=in_repo)
    tasks = [_routed_task(router, assignment) for assignment in assignments]
    phases = plan.phases()
    cost_usd, unpriced = _estimate(EscalationPolicy(router, conditions), plan, assignments)
    return RoutedPlan(
        title=plan.title,
        context=plan.context,
        local_only=bool(conditions.local_only),
        tasks=tasks,
        executionOrder=phases,
        readingNotes=plan.readingNotes,
        summary=PlanSummary(
            totalTasks=len(tasks),
            modelDistribution=Counter(task.route.model for task in tasks),
            parallelGroups=len(phases),
            maxParallelism=max(map(len, phases)),
            mcpServersRecommended=sorted({tool.server for task in tasks for tool in task.mcpTools}),
            estimatedCostUsd=round(cost_usd, 6),
            unpricedTasks=unpriced,
            tasksSentLocalOutput=_sent_local_output(assignments),
        ),
    )


def _sent_local_output(assignments: list[Assignment]) -> tuple[str, ...]:
    local = {each.task.id for each in assignments if each.route.local_only}
    others = (each.task for each in assignments if not each.route.local_only)
    return tuple(task.id for task in others if not local.isdisjoint(task.dependencies))


def _assign(
    router: Router, plan: Plan, task: PlanTask, conditions: RoutingConditions, in_repo: bool
) -> Assignment:
    try:
        route = router.route(
            task.text,
            conditions,
            model=task.model,
            routed_to=task.route,
            task_type=task.taskType,
            complexity=task.complexity,
            agent=task.agent,
        )
        access = _access(router, task, route, in_repo)
        if access == "write":
            route = _to_codex(router, task, route, conditions)
    except InvalidRequest as error:
        raise InvalidRequest(f"task {task.id!r}: {error}") from None
    model = router.catalog.models.get(route.model)
    max_tokens = task.max_tokens or (model.plan_max_tokens if model else DEFAULT_MAX_TOKENS)
    return Assignment(task, route, max_tokens, plan.verifies(task), access)


def _access(router: Router, task: PlanTask, route: Route, in_repo: bool) -> Access | None:
    if not in_repo:
        if task.write:
            raise InvalidRequest("it is to write, so the plan needs a repo_path")
        return None
    on_codex = route.rungs[0].provider == CODEX
    if task.write is not None:
        writes = task.write
    elif task.model not in (None, "auto"):
        writes = on_codex
    else:
        edits = route.task_type in router.catalog.routing.writes
        writes = edits and route.agent not in ADVISORY_ROLES
    if writes:
        return "write"
    return "read" if on_codex else None


def _to_codex(router: Router, task: PlanTask, route: Route, conditions: RoutingConditions) -> Route:
    """Route a writing task to Codex, with no fallback: other models only answer in prose."""
    if conditions.local_only:
        raise InvalidRequest("only Codex can edit files, and local_only forbids it")
    rung = Rung(CODEX, "") if task.model in (None, "auto") else route.rungs[0]
    if rung.provider != CODEX:
        raise InvalidRequest(f"{task.model} cannot edit files; drop its model, or write: true")
    reason = "it edits the repository, which only Codex does"
    changes = {"model": CODEX, "reason": reason, "chain": [str(rung)], "first_available": str(rung)}
    return route.model_copy(update=changes)


def _routed_task(router: Router, assignment: Assignment) -> RoutedTask:
    task, route = assignment.task, assignment.route
    return RoutedTask(
        id=task.id,
        title=task.title,
        description=task.description,
        dependencies=task.dependencies,
        model=task.model,
        write=task.write,
        verify=assignment.verify or task.verify,
        criteria=task.criteria or None,
        max_tokens=task.max_tokens,
        complexity=Complexity(
            score=route.complexity, features=route.features, indicators=route.indicators
        ),
        taskType=route.task_type,
        intent=route.intent,
        agent=route.agent,
        route=TaskRoute(
            model=route.model,
            reason=route.reason,
            modelKey=route.first_available,
            sandbox=_SANDBOXES[assignment.access],
        ),
        mcpTools=recommend_tools(router.catalog.routing.tools.items(), route.task_type, task.text),
    )


def _estimate(
    policy: EscalationPolicy, plan: Plan, assignments: list[Assignment]
) -> tuple[float, int]:
    """The plan's cost in dollars, and the number of calls with no known price.

    It assumes that each first available rung gives an answer of a usual length, which passes.
    """
    router = policy.router

    @cache
    def verifier_of(author: Rung) -> Rung | None:
        verifiers = policy.verifiers(author, None)
        return next((r for r in verifiers if r.provider in policy.conditions.providers), None)

    answer_tokens = {
        each.task.id: min(each.max_tokens // 2, _ANSWER_TOKENS) for each in assignments
    }
    usages: dict[Rung, list[tuple[int, int]]] = defaultdict(list)
    for each in assignments:
        if (first := each.route.first_available) and Rung.parse(first).provider != CALLER:
            call = router.call_for(each.route, each.task.text, each.max_tokens)
            size = len(plan.context) + len(call.text) + len(call.system)
            handed_on = sum(answer_tokens[needed] for needed in each.task.dependencies)
            tokens = (size // BYTES_PER_TOKEN + handed_on, answer_tokens[each.task.id])
            usages[Rung.parse(first)].append(tokens)
            if each.verify and (verifier := verifier_of(Rung.parse(first))):
                # One call for the spec check, and one for the quality check.
                usages[verifier] += [(sum(tokens), _VERDICT_TOKENS)] * 2

    total = 0.0
    unpriced = 0
    for rung, calls in usages.items():
        # Priced as one average call: a look-up is slow, and a sum would reach long-prompt rates.
        inputs, outputs = zip(*calls, strict=True)
        cost = cost_of(
            router.catalog, rung, TokenUsage(round(fmean(inputs)), round(fmean(outputs)))
        )
        total += (cost or 0.0) * len(calls)
        unpriced += len(calls) if cost is None else 0
    return total, unpriced
