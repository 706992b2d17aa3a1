"""Ask one model one question: routed by the table, or by one of the provider presets."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from modelyard.accounting.prices import largest_cost
from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import ModelName, Strict, Text, check_size
from modelyard.domain.callers import Caller
from modelyard.domain.calls import Call
from modelyard.domain.messages import Message, Prompt
from modelyard.domain.repos import AgentOptions
from modelyard.domain.rungs import CALLER, CODEX, Effort, Rung
from modelyard.domain.runs import SubmitOptions
from modelyard.domain.tasks import TaskType
from modelyard.domain.views import RunRef
from modelyard.operations.base import RunId, RunOptions, TimeoutMs
from modelyard.operations.local_inputs import WithFiles, WithRepo
from modelyard.routing.router import Route, RoutingConditions
from modelyard.workflows.consult import CONSULT_KIND, consult_spec
lazy from modelyard.app.build import Service


class RouteOverrides(Strict):
    """How a caller can overrule routing."""

    model: ModelName | None = Field(None, description="A name, or provider:id. Default: routed.")
    task_type: TaskType | None = None
    complexity: int | None = Field(None, ge=0, le=10)
    agent: str | None = Field(None, description="A role, instead of the routed one.")
    unattended: bool = Field(False, description="Use a model where routing would hand back.")


class RouteRequest(RouteOverrides):
    prompt: Text
    effort: Effort | None = None
    local_only: bool = False


class Question(WithFiles, RunOptions):
    prompt: Text
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)
    effort: Effort | None = None
    continue_from: RunId | None = Field(None, description="The run id of an earlier consult.")

    def job(self) -> AgentOptions:
        """How an agent CLI is to go about it, if one answers."""
        return AgentOptions()


class ConsultRequest(RouteOverrides, WithRepo, Question):
    pass


class QuestionWithModel(Question):
    model: ModelName | None = None


class _CliQuestion(WithRepo, QuestionWithModel):
    timeout: TimeoutMs | None = None

    def job(self) -> AgentOptions:
        return AgentOptions(timeout_s=self.timeout and self.timeout / 1000)


class CodexQuestion(_CliQuestion):
    sandbox: Literal["read-only", "workspace-write"] | None = None
    full_auto: bool = False

    def job(self) -> AgentOptions:
        if self.full_auto and self.sandbox == "read-only":
            raise InvalidRequest("full_auto means workspace-write; drop it, or drop read-only")
        writes = self.full_auto or self.sandbox == "workspace-write"
        return super().job().model_copy(update={"writes": writes})


class CopilotQuestion(_CliQuestion):
    mode: Literal["plan", "interactive", "autopilot"] = "plan"

    def job(self) -> AgentOptions:
        return super().job().model_copy(update={"mode": None if self.mode == "plan" else self.mode})


@dataclass(frozen=True)
class Preset:
    """A provider's tool. With no model named, `target` is used; a provider's tier picks one."""

    target: str
    max_tokens: int = 4096
    effort: Effort | None = None
    role: str | None = None
    role_without_intent: str | None = None
    # Whether an alias stands for the whole chain of that name, not for this provider alone.
    prefers_chains: bool = False
    # Added to the system prompt, whatever the role.
    reminder: str = ""

    async def __call__(self, service: Service, caller: Caller, question: Question) -> RunRef:
        options = question.submit_options(caller, self.target)
        if earlier := await service.engine.earlier_submission(options):
            return RunRef(id=earlier)
        thread = await _conversation(service, caller, question)
        conditions = await service.conditions(
            thread.local_only, effort=question.effort or self.effort, caller=caller
        )
        model = self._model(service, getattr(question, "model", None))
        route = service.router.route(question.prompt, conditions, model=model, agent=self.role)
        if not (self.role or route.intent):
            route = route.model_copy(update={"agent": self.role_without_intent})
        level = service.catalog.level(question.effort)
        max_tokens = level.max_tokens if question.effort else self.max_tokens
        return await _start(
            service, caller, question, options, thread, route, conditions, max_tokens, self.reminder
        )

    def _model(self, service: Service, named: str | None) -> str:
        if named is None:
            return self.target
        rung = f"{self.target}:{named}"
        chain = service.catalog.models[named].chain if named in service.catalog.models else ()
        return named if self.prefers_chains and rung in chain else rung


async def route(service: Service, caller: Caller, request: RouteRequest) -> Route:
    conditions = await service.conditions(
        request.local_only, request.unattended, request.effort, caller=caller
    )
    return _route_with(service, request.prompt, request, conditions, request.model)


async def consult(service: Service, caller: Caller, request: ConsultRequest) -> RunRef:
    options = request.submit_options(caller, "consult")
    if earlier := await service.engine.earlier_submission(options):
        return RunRef(id=earlier)
    thread = await _conversation(service, caller, request)
    conditions = await service.conditions(
        thread.local_only, request.unattended, request.effort, caller=caller
    )
    # A follow-up such as "why?" says nothing to route by, so it stays where the thread is.
    decided = _route_with(
        service, request.prompt, request, conditions, request.model or thread.model
    )
    max_tokens = service.catalog.level(request.effort).max_tokens
    return await _start(service, caller, request, options, thread, decided, conditions, max_tokens)


@dataclass(frozen=True)
class _Conversation:
    local_only: bool
    history: tuple[Message, ...] = ()
    model: str | None = None


async def _conversation(service: Service, caller: Caller, question: Question) -> _Conversation:
    if question.continue_from is None:
        return _Conversation(question.local_only)
    kind, input, call, result = await service.engine.last_exchange(
        question.continue_from, caller.owner_filter
    )
    if kind != CONSULT_KIND or result is None or result.output is None:
        raise InvalidRequest(
            f"run {question.continue_from} is not a consult with an answer, so it cannot be "
            "continued; pass what matters as context instead"
        )
    asked = Message(role="user", content=call.text)
    history = (*call.history, asked, Message(role="assistant", content=result.output))
    answered_first = call.chain[0] == Rung.parse(result.model)
    model = call.model if answered_first or ":" not in result.model else result.model
    # What was kept from hosted providers must not reach one as history.
    return _Conversation(question.local_only or input["local_only"], history, model)


def _route_with(
    service: Service,
    prompt: str,
    steering: RouteOverrides,
    conditions: RoutingConditions,
    model: str | None,
) -> Route:
    return service.router.route(
        prompt,
        conditions,
        model=model,
        task_type=steering.task_type,
        complexity=steering.complexity,
        agent=steering.agent,
    )


async def _start(
    service: Service,
    caller: Caller,
    question: Question,
    options: SubmitOptions,
    thread: _Conversation,
    route: Route,
    conditions: RoutingConditions,
    default_max_tokens: int,
    reminder: str = "",
) -> RunRef:
    call = Call(
        model=route.model,
        chain=route.rungs,
        text=Prompt(question.prompt, context=question.context_text).user_text(),
        max_tokens=question.max_tokens or default_max_tokens,
        system="\n\n".join(filter(None, [service.router.system_prompt(route), reminder])),
        history=thread.history,
        effort=conditions.effort,
        task_type=route.task_type,
    )
    call = await _with_agent_options(service, caller, question, call)
    size = Prompt(call.text, history=call.history).byte_count()
    check_size(size, "the conversation" if call.history else "the prompt with its context")
    first = Rung.parse(route.first_available or CALLER)
    if caller.monthly_budget_usd is not None and first.provider != CALLER:
        usd = largest_cost(service.catalog, first, size, call.max_tokens)
        await service.users.check_can_spend(caller, usd or 0.0)
    blueprint = consult_spec(question.prompt, route, call, local_only=thread.local_only)
    return RunRef(id=await service.engine.submit(blueprint, options))


async def _with_agent_options(
    service: Service, caller: Caller, question: Question, call: Call
) -> Call:
    job, first = question.job(), call.chain[0]
    if question.background and not job.timeout_s:
        job.timeout_s = service.catalog.timeouts.cli_job_s
    if not (isinstance(question, WithRepo) and question.repo_path):
        if job.writes or job.mode:
            raise InvalidRequest(
                "repo_path is required for this sandbox or mode, and never guessed"
            )
        return call.model_copy(update={"agent_options": job}) if job.timeout_s else call
    cli = first.provider if isinstance(question, _CliQuestion) else CODEX
    location = await service.location(caller, question.repo_path, cli)
    # What is to edit files waits for its host: any other model could only answer in prose.
    changes = {"location": location.model_copy(update={"pinned": job.writes}), "agent_options": job}
    return call.model_copy(update=changes | {"chain": [first] if job.writes else call.chain})
