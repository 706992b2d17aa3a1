"""Ask for an answer that another model has checked."""

from pydantic import Field

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import ModelName, Text, check_size, short_repr
from modelyard.catalog.chains import family_of
from modelyard.domain.callers import Caller
from modelyard.domain.rungs import CALLER, Effort, Rung
from modelyard.domain.views import RunRef
from modelyard.operations.base import RunOptions
from modelyard.operations.context import SubmitContext
from modelyard.operations.local_inputs import WithFiles
from modelyard.routing.router import Route, Router, RoutingConditions
from modelyard.workflows.answer_check.consult import VERIFIED_CONSULT_KIND, verified_consult_spec
from modelyard.workflows.answer_check.state import CheckOptions


class VerifiedRequest(WithFiles, RunOptions):
    """A question whose answer is to be verified, with who answers it and who checks it."""

    prompt: Text
    execute_with: ModelName = Field("auto", description="A provider or a model.")
    execute_model: ModelName | None = None
    verify_with: ModelName | None = None
    verify_model: ModelName | None = None
    verification_criteria: str = Field("", description="Default: the task type's.")
    max_iterations: int = Field(3, ge=1, le=5)
    effort: Effort = "high"
    agent_template: str | None = None
    unattended: bool = False


async def persistent_consult(
    context: SubmitContext, caller: Caller, request: VerifiedRequest
) -> RunRef:
    check_size(len(request.prompt) + len(request.context_text), "the prompt with its context")
    router = context.router
    conditions = await context.registry.routing_conditions(
        caller.name,
        local_only=request.local_only,
        unattended=request.unattended,
        effort=request.effort,
    )
    route = _first_route(router, request, conditions)
    if route.local_only:
        conditions = conditions.model_copy(update={"local_only": True})
    checks = CheckOptions(
        criteria=request.verification_criteria,
        verifier=_model_named(router, request.verify_with, request.verify_model),
        max_iterations=request.max_iterations,
    )
    if checks.verifier:
        _check_verifier(router, checks.verifier, route, conditions)

    max_tokens = context.catalog.level(request.effort).max_tokens
    call = router.call_for(route, request.prompt, max_tokens, needs_status=True)
    call.effort = request.effort
    run = verified_consult_spec(route, call, request.context_text, checks, conditions)
    return RunRef(
        id=await context.engine.submit(run, request.submit_options(caller, VERIFIED_CONSULT_KIND))
    )


def _first_route(router: Router, request: VerifiedRequest, conditions: RoutingConditions) -> Route:
    """Route the first answer. Routing never hands it back, as there must be one to check."""
    model = _model_named(router, request.execute_with, request.execute_model)
    route = router.route(request.prompt, conditions, model=model, agent=request.agent_template)
    if model:
        return route

    stand_in = route.model
    if route.rungs[0].provider == CALLER:
        stand_in = router.catalog.verification.stand_in
    unattended = conditions.model_copy(update={"unattended": True})
    routed = router.route(request.prompt, unattended, routed_to=stand_in, agent=route.agent)
    routed.reason = route.reason
    if stand_in != route.model:
        routed.reason += f"; {stand_in} stands in, so that there is an answer to check"
    return routed


def _model_named(router: Router, provider: str | None, model: str | None) -> str | None:
    if provider in (None, "auto"):
        return model
    if model and provider not in router.catalog.providers:
        raise InvalidRequest(f"{short_repr(provider)} is a model already; drop {short_repr(model)}")
    return f"{provider}:{model}" if model else provider


def _check_verifier(router: Router, name: str, route: Route, conditions: RoutingConditions) -> None:
    verifier = router.named_chain(name, conditions)[0]
    if verifier.provider == CALLER:
        raise InvalidRequest(
            f"{short_repr(name)} is a hand-back, so it cannot verify; name a model"
        )
    author = Rung.parse(route.first_available or route.chain[0])
    if (family := family_of(router.catalog, verifier)) == family_of(router.catalog, author):
        raise InvalidRequest(
            f"{verifier} and {author} are both {family} models, and would miss the same faults; "
            "name a verifier of another family, or none"
        )
