"""From a task's text to a model, a role and a chain."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import omitted_if, short_repr, suggest
from modelyard.catalog.chains import expand, resolve
from modelyard.catalog.schema import Catalog
from modelyard.domain.calls import Call
from modelyard.domain.rungs import CALLER, LOCAL, Effort, Rung
from modelyard.domain.tasks import Features, TaskType, band_of
from modelyard.domain.workers import chat_models, pick_model
from modelyard.roles.library import ROLE_ALIASES, VERIFIER, Role, select_role
from modelyard.roles.status import STATUS_INSTRUCTION
from modelyard.routing.classifier.assess import assess

_LAST_RESORT = "inline"


class RoutingConditions(BaseModel):
    """All that a route depends on besides the task. `providers` are those that can be reached."""

    model_config = ConfigDict(frozen=True)

    providers: tuple[str, ...] = ()
    local_models: tuple[str, ...] = ()
    unattended: bool = False
    # None leaves it to the model: work for a self-hosted one that was named stays local.
    local_only: bool | None = None
    effort: Effort | None = None

    @property
    def local_rungs(self) -> list[Rung]:
        return [Rung(LOCAL, model) for model in chat_models(self.local_models)]


class RouteDecision(BaseModel):
    """The part of a route that is kept with a run, and shown in its result."""

    task_type: TaskType
    complexity: int
    agent: str | None
    model: str
    reason: str


class Route(BaseModel):
    """How a task was routed: its assessment, the model and role chosen, and the chain to try."""

    task_type: TaskType
    complexity: int
    features: Features
    indicators: tuple[str, ...]
    intent: str | None
    agent: str | None
    model: str
    reason: str
    chain: list[str]
    first_available: str | None
    local_only: bool = omitted_if(False)

    @property
    def rungs(self) -> list[Rung]:
        return [Rung.parse(rung) for rung in self.chain]

    def decision(self) -> RouteDecision:
        return RouteDecision.model_validate(self, from_attributes=True)


class Router:
    """Chooses a model, a role and a chain for a task, from the catalog's routing table."""

    def __init__(self, catalog: Catalog, roles: Mapping[str, Role]) -> None:
        self.catalog = catalog
        self.roles = roles

    def route(
        self,
        text: str,
        conditions: RoutingConditions,
        *,
        model: str | None = None,
        routed_to: str | None = None,
        task_type: TaskType | None = None,
        complexity: int | None = None,
        agent: str | None = None,
    ) -> Route:
        """Route a task. A keyword that is given replaces what would be worked out from `text`.

        `model` is used as it is named. `routed_to` only replaces the table's cell.
        """
        assessment = assess(text, self.catalog.routing.weights)
        task_type = task_type or assessment.task_type
        boost = self.catalog.level(conditions.effort).score_boost
        if complexity is None:
            complexity = min(10, max(0, assessment.complexity + boost))

        if model not in (None, "auto"):
            name = str(model)
            reason = "the caller named this model"
            chain = self.named_chain(name, conditions)
            local_only = self.stays_local(chain, conditions)
        else:
            name, reason, chain = self._from_table(task_type, complexity, routed_to, conditions)
            local_only = bool(conditions.local_only)

        if agent is None:
            role = select_role(self.roles, task_type, complexity, assessment.intent_role)
            agent = role.name if role else None
        else:
            agent = self.role(agent).name

        available = (r for r in chain if r.provider in (CALLER, *conditions.providers))
        return Route(
            task_type=task_type,
            complexity=complexity,
            features=assessment.features,
            indicators=assessment.indicators,
            intent=assessment.intent if task_type == assessment.task_type else None,
            agent=agent,
            model=name,
            reason=reason,
            chain=list(map(str, chain)),
            first_available=next(map(str, available), None),
            local_only=local_only,
        )

    def role(self, name: str) -> Role:
        if name not in self.roles:
            name = ROLE_ALIASES.get(name, name)
        if name not in self.roles:
            raise InvalidRequest(f"unknown agent {short_repr(name)}; {suggest(name, self.roles)}")
        return self.roles[name]

    def call_for(
        self, route: Route, text: str, max_tokens: int, *, needs_status: bool = False
    ) -> Call:
        """The call that takes `text` down a route's chain, with its role as the system prompt.

        Every role asks for a status line, but for the verifier, whose reply is JSON alone.
        """
        asks_for_status = needs_status or route.agent not in (None, VERIFIER)
        system = self.roles[route.agent].prompt if route.agent else ""
        if asks_for_status:
            system = f"{system}\n\n{STATUS_INSTRUCTION}".lstrip()
        return Call(
            model=route.model,
            chain=route.rungs,
            text=text,
            max_tokens=max_tokens,
            system=system,
            asks_for_status=asks_for_status,
            task_type=route.task_type,
            local_only=route.local_only,
        )

    def named_chain(self, name: str, conditions: RoutingConditions) -> list[Rung]:
        """The permitted chain for a model that the caller named. It is never empty."""
        chain = self.chain_of(name, conditions, may_leave=conditions.local_only is False)
        first = chain[0]
        listed = conditions.local_models
        # A mistyped local model must not send its prompt on to a hosted one.
        if name == f"{LOCAL}:{first.model}" and listed and not pick_model(listed, first.model):
            advice = suggest(first.model, listed)
            raise InvalidRequest(f"no local server lists {short_repr(first.model)}; {advice}")
        if chain := self.permitted(chain, conditions):
            return chain
        raise InvalidRequest(
            f"{short_repr(name)} is a hosted model, which local_only forbids; "
            "name a local one or none. Work that names a local model is local_only "
            "unless it says local_only: false"
        )

    def stays_local(self, named_chain: list[Rung], conditions: RoutingConditions) -> bool:
        """Whether the work for a named model is local-only: as was asked, or else by its chain."""
        if conditions.local_only is not None:
            return conditions.local_only
        models = [rung for rung in named_chain if rung.provider != CALLER]
        return bool(models) and all(map(self._is_local, models))

    def _from_table(
        self,
        task_type: TaskType,
        complexity: int,
        routed_to: str | None,
        conditions: RoutingConditions,
    ) -> tuple[str, str, list[Rung]]:
        """The name of the model that the table chooses, the reason for that, and its chain."""
        routing = self.catalog.routing
        band = band_of(complexity)
        name = cell = routing.table[task_type][band]
        reason = f"{band} {task_type} work ({complexity}/10) goes to {cell}"
        if LOCAL in conditions.providers and band in routing.local_first.get(task_type, ()):
            name = LOCAL
            reason = f"{band} {task_type} work ({complexity}/10) goes to a local model"
        if routed_to not in (None, name):
            name = str(routed_to)
            reason = "the plan routes it here"
        entry = self.catalog.models.get(name)
        if conditions.unattended and entry and entry.unattended:
            name = entry.unattended
            reason = f"{reason}; unattended, {entry.unattended} stands in"

        chain = self.chain_of(name, conditions)
        if conditions.local_only and chain[0].provider != CALLER and not self._is_local(chain[0]):
            name = LOCAL
            reason = f"{reason}; local_only keeps it on a local model"
            chain = self.chain_of(LOCAL, conditions)
        if name == LOCAL:
            chain += self.chain_of(cell, conditions)
        # Every chain ends with the caller, so with no caller it ends with the caller's stand-in.
        if conditions.unattended:
            chain += expand(self.catalog, [_LAST_RESORT], unattended=True)
        return name, reason, self.permitted(list(dict.fromkeys(chain)), conditions)

    def chain_of(
        self, name: str, conditions: RoutingConditions, *, may_leave: bool = True
    ) -> list[Rung]:
        """A name's chain. If the work `may_leave`, a local model has a fallback by default."""
        catalog, unattended = self.catalog, conditions.unattended
        chain = resolve(
            catalog, name, tier=catalog.level(conditions.effort).tier, unattended=unattended
        )
        has_own_fallback = "fallback" in catalog.providers[LOCAL].model_fields_set
        if may_leave and name.partition(":")[0] == LOCAL and not has_own_fallback:
            chain += expand(catalog, catalog.routing.local_fallback, unattended=unattended)
        return list(dict.fromkeys(chain))

    def permitted(self, chain: list[Rung], conditions: RoutingConditions) -> list[Rung]:
        """What `local_only` allows of a chain: an opening hand-back, or the local rungs."""
        if not (conditions.local_only and chain):
            return chain
        local = [rung for rung in chain if self._is_local(rung)]
        return chain[:1] if chain[0].provider == CALLER else local

    def _is_local(self, rung: Rung) -> bool:
        return rung.provider != CALLER and self.catalog.providers[rung.provider].self_hosted
