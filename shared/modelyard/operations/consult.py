"""Ask one model one question: routed by the table, or by one of the provider presets."""

from dataclasses import dataclass
from typing import Literal, override

from pydantic import Field

from modelyard.accounting.prices import largest_cost
from modelyard.base.errors import InvalidRequest
from modelyard.base.text import paragraphs
from modelyard.base.validation import ModelName, Strict, Text, check_size
from modelyard.domain.callers import Caller
from modelyard.domain.calls import LEAST_MAX_TOKENS, Call
from modelyard.domain.messages import Message, Prompt
from modelyard.domain.repos import AgentOptions
from modelyard.domain.rungs import CALLER, CODEX, Effort, Rung
from modelyard.domain.runs import SubmitOptions
from modelyard.domain.tasks import TaskType
from modelyard.domain.views import RunRef
from modelyard.operations.base import RunId, RunOptions, TimeoutMs
from modelyard.operations.context import RoutingContext, SubmitContext
from modelyard.operations.local_inputs import WithFiles, WithRepo
from modelyard.routing.router import Route, RoutingConditions
from modelyard.workflows.consult import CONSULT_KIND, ConsultInput, consult_spec


class RouteOverrides(Strict):
    """The fields with which a caller can overrule routing."""

    model: ModelName | None = Field(None, description="A name, or provider:id. Default: routed.")
    task_type: TaskType | None = None
    complexity: int | None = Field(None, ge=0, le=10)
    agent: str | None = Field(None, description="A role, instead of the routed one.")
    unattended: bool = Field(
        default=False, description="Use a model where routing would hand back."
    )


class RouteRequest(RouteOverrides):
    """Asks how a prompt would be routed."""

    prompt: Text
    effort: Effort | None = None
    local_only: bool | None = None


class Question(WithFiles, RunOptions):
    """A prompt for one model, with its context and any earlier consult that it continues."""

    prompt: Text
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)
    effort: Effort | None = None
    continue_from: RunId | None = Field(None, description="The run id of an earlier consult.")

    @property
    def named_model(self) -> str | None:
        return None

    @property
    def named_repo(self) -> str | None:
        return None

    def agent_options(self) -> AgentOptions:
        """How an agent CLI is to go about it, if one answers."""
        return AgentOptions()

    def cli_for(self, first: Rung) -> str:
        """The agent CLI that must be on the repository's host, given the chain's first rung."""
        return CODEX


class ConsultRequest(RouteOverrides, WithRepo, Question):
    """A question that is routed, unless it names a model."""

    @property
    @override
    def named_repo(self) -> str | None:
        return self.repo_path


class QuestionWithModel(Question):
    """A question to one provider, which may name one of its models."""

    model: ModelName | None = None

    @property
    @override
    def named_model(self) -> str | None:
        return self.model


class _CliQuestion(WithRepo, QuestionWithModel):
    timeout: TimeoutMs | None = None

    @property
    @override
    def named_repo(self) -> str | None:
        return self.repo_path

    @override
    def cli_for(self, first: Rung) -> str:
        return first.provider

    def agent_options(self) -> AgentOptions:
        return AgentOptions(timeout_s=self.timeout and self.timeout / 1000)


class CodexQuestion(_CliQuestion):
    """A question to the Codex CLI, which may be allowed to edit a repository."""

    sandbox: Literal["read-only", "workspace-write"] | None = None
    full_auto: bool = False

    def agent_options(self) -> AgentOptions:
        if self.full_auto and self.sandbox == "read-only":
            raise InvalidRequest("full_auto means workspace-write; drop it, or drop read-only")
        writes = self.full_auto or self.sandbox == "workspace-write"
        return super().agent_options().model_copy(update={"writes": writes})


class CopilotQuestion(_CliQuestion):
    """A question to the Copilot CLI, in one of its modes."""

    mode: Literal["plan", "interactive", "autopilot"] = "plan"

    def agent_options(self) -> AgentOptions:
        mode = None if self.mode == "plan" else self.mode
        return super().agent_options().model_copy(update={"mode": mode})


@dataclass(frozen=True)
class Preset:
    """The handler of a tool that asks one provider, with that tool's defaults.

    With no model named, `target` is routed to; if it is a provider, its tier picks the model.
    """

    target: str
    effort: Effort | None = None
    role: str | None = None
    role_without_intent: str | None = None
    # Whether an alias stands for the whole chain of that name, not for this provider alone.
    prefers_chains: bool = False
    # Added to the system prompt, whatever the role.
    reminder: str = ""

    async def __call__(self, context: SubmitContext, caller: Caller, question: Question) -> RunRef:
        options = question.submit_options(caller, self.target)
        if earlier := await context.engine.earlier_submission(options):
            return RunRef(id=earlier)

        conversation = await _conversation(context, caller, question)
        conditions = await context.registry.routing_conditions(
            caller.name, local_only=conversation.local_only, effort=question.effort or self.effort
        )
        model = self._model(context, question.named_model)
        route = context.router.route(question.prompt, conditions, model=model, agent=self.role)
        if not (self.role or route.intent):
            route = route.model_copy(update={"agent": self.role_without_intent})
        return await _start(
            context,
            caller,
            question,
            options,
            conversation,
            route,
            conditions,
            self.reminder,
        )

    def _model(self, context: SubmitContext, named: str | None) -> str:
        if named is None:
            return self.target
        rung = f"{self.target}:{named}"
        chain = context.catalog.models[named].chain if named in context.catalog.models else ()
        return named if self.prefers_chains and rung in chain else rung


async def route(context: RoutingContext, caller: Caller, request: RouteRequest) -> Route:
    conditions = await context.registry.routing_conditions(
        caller.name,
        local_only=request.local_only,
        unattended=request.unattended,
        effort=request.effort,
    )
    return _route_with(context, request.prompt, request, conditions, request.model)


async def consult(context: SubmitContext, caller: Caller, request: ConsultRequest) -> RunRef:
    options = request.submit_options(caller, "consult")
    if earlier := await context.engine.earlier_submission(options):
        return RunRef(id=earlier)

    conversation = await _conversation(context, caller, request)
    local_only = conversation.local_only
    if local_only is None and conversation.model and not request.model:
        local_only = False  # nobody named this model, and the conversation was free to leave
    conditions = await context.registry.routing_conditions(
        caller.name,
        local_only=local_only,
        unattended=request.unattended,
        effort=request.effort,
    )
    # A follow-up such as "why?" says nothing to route by, so it stays where the conversation is.
    decided = _route_with(
        context, request.prompt, request, conditions, request.model or conversation.model
    )
    return await _start(context, caller, request, options, conversation, decided, conditions)


@dataclass(frozen=True)
class _Conversation:
    """What a consult inherits from the one that it continues, if there is one."""

    local_only: bool | None
    history: tuple[Message, ...] = ()
    model: str | None = None


async def _conversation(
    context: SubmitContext, caller: Caller, question: Question
) -> _Conversation:
    if question.continue_from is None:
        return _Conversation(question.local_only)
    exchange = await context.runs.last_exchange(question.continue_from, caller.owner_filter)
    call = exchange.work
    result = exchange.result
    is_consult = exchange.kind == CONSULT_KIND
    if not (is_consult and isinstance(call, Call) and result and result.output is not None):
        raise InvalidRequest(
            f"run {question.continue_from} is not a consult with an answer, so it cannot be "
            "continued; pass what matters as context instead"
        )

    history = (
        *call.history,
        Message.of_text("user", call.text),
        Message.of_text("assistant", result.output),
    )
    answered_first = call.chain[0] == Rung.parse(result.model)
    model = call.model if answered_first or ":" not in result.model else result.model
    # What was kept from hosted providers must not reach one as history.
    was_asked_for = ConsultInput.model_validate(exchange.input).local_only
    stays_local = was_asked_for or (call.local_only and question.local_only is None)
    return _Conversation(stays_local or question.local_only, history, model)


def _route_with(
    context: RoutingContext,
    prompt: str,
    overrides: RouteOverrides,
    conditions: RoutingConditions,
    model: str | None,
) -> Route:
    return context.router.route(
        prompt,
        conditions,
        model=model,
        task_type=overrides.task_type,
        complexity=overrides.complexity,
        agent=overrides.agent,
    )


async def _start(
    context: SubmitContext,
    caller: Caller,
    question: Question,
    options: SubmitOptions,
    conversation: _Conversation,
    route: Route,
    conditions: RoutingConditions,
    reminder: str = "",
) -> RunRef:
    text = paragraphs(question.context_text, question.prompt)
    max_tokens = question.max_tokens or context.catalog.level(conditions.effort).max_tokens
    call = context.router.call_for(route, text, max_tokens)
    call.limit_is_fixed = question.max_tokens is not None
    call.system = paragraphs(call.system, reminder)
    call.history = conversation.history
    call.effort = conditions.effort
    await _add_agent_options(context, caller, question, call)

    size = Prompt(call.text, history=call.history).byte_count()
    check_size(size, "the conversation" if call.history else "the prompt with its context")
    first = Rung.parse(route.first_available or CALLER)
    if caller.monthly_budget_usd is not None and first.provider != CALLER:
        usd = largest_cost(context.catalog, first, size, min(max_tokens, LEAST_MAX_TOKENS))
        await context.users.check_can_spend(caller, usd or 0.0)

    run = consult_spec(question.prompt, route, call, local_only=bool(conversation.local_only))
    return RunRef(id=await context.engine.submit(run, options))


async def _add_agent_options(
    context: SubmitContext, caller: Caller, question: Question, call: Call
) -> None:
    """Tell the call how an agent CLI is to work, and in which repository."""
    options = question.agent_options()
    first = call.chain[0]
    if question.background and not options.timeout_s:
        options.timeout_s = context.catalog.timeouts.cli_job_s
    if question.named_repo is None:
        if options.writes or options.mode:
            raise InvalidRequest(
                "repo_path is required for this sandbox or mode, and never guessed"
            )
        if options.timeout_s:
            call.agent_options = options
        return

    location = await context.repos.locate(caller.name, question.named_repo, question.cli_for(first))
    call.agent_options = options
    # A call that edits files waits for its host: any other model could only answer in prose.
    call.location = location.model_copy(update={"pinned": options.writes})
    if options.writes:
        call.chain = [first]
