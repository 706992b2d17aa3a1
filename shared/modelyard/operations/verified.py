"""Ask for an answer that another model has checked."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from modelyard.callers import Caller
from modelyard.catalog.families import family_of
from modelyard.catalog.schema import CALLER, Effort, Rung
from modelyard.errors import InvalidRequest
from modelyard.gateway.calls import Call
from modelyard.operations.local_things import WithFiles
from modelyard.operations.operation import RunOptions
from modelyard.runs.views import RunRef
from modelyard.validation import ModelName, Text, brief, check_size
from modelyard.workflows.router import Conditions, Route, Router
from modelyard.workflows.verification import persistent
from modelyard.workflows.verification.state import Checks

if TYPE_CHECKING:
    from modelyard.service import Service


class VerifiedRequest(WithFiles, RunOptions):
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


async def persistent_consult(service: Service, caller: Caller, request: VerifiedRequest) -> RunRef:
    check_size(len(request.prompt) + len(request.material), "the prompt with its context")
    router = service.router
    conditions = await service.conditions(
        request.local_only, request.unattended, request.effort, caller=caller
    )
    route = _executor(router, request, conditions)
    checks = Checks(
        criteria=request.verification_criteria,
        verifier=_model_named(router, request.verify_with, request.verify_model),
        max_iterations=request.max_iterations,
    )
    if checks.verifier:
        _check_verifier(router, checks.verifier, route, conditions)
    call = Call(
        model=route.model,
        chain=route.rungs,
        text=request.prompt,
        max_tokens=service.catalog.level(request.effort).max_tokens,
        system=router.system_prompt(route, asks_for_status=True),
        effort=request.effort,
        task_type=route.task_type,
    )
    run = persistent.blueprint(route, call, request.material, checks, conditions)
    return RunRef(id=await service.engine.submit(run, request.terms(caller, persistent.KIND)))


def _executor(router: Router, request: VerifiedRequest, conditions: Conditions) -> Route:
    """The loop needs an answer to check, so routing never leaves the first one to the caller."""
    model = _model_named(router, request.execute_with, request.execute_model)
    route = router.route(request.prompt, conditions, model=model, agent=request.agent_template)
    if model:
        return route
    stand_in = route.model
    if route.rungs[0].provider == CALLER:
        stand_in = router.catalog.verification.stand_in
    unattended = conditions.model_copy(update={"unattended": True})
    routed = router.route(request.prompt, unattended, routed_to=stand_in, agent=route.agent)
    swap = f"; {stand_in} stands in, so that there is an answer to check"
    return routed.model_copy(update={"reason": route.reason + swap * (stand_in != route.model)})


def _model_named(router: Router, provider: str | None, model: str | None) -> str | None:
    if provider in (None, "auto"):
        return model
    if model and provider not in router.catalog.providers:
        raise InvalidRequest(f"{brief(provider)} is a model already; drop {brief(model)}")
    return f"{provider}:{model}" if model else provider


def _check_verifier(router: Router, name: str, route: Route, conditions: Conditions) -> None:
    verifier = router.named_chain(name, conditions)[0]
    if verifier.provider == CALLER:
        raise InvalidRequest(f"{brief(name)} is a hand-back, so it cannot verify; name a model")
    author = Rung.parse(route.first_available or route.chain[0])
    if (family := family_of(router.catalog, verifier)) == family_of(router.catalog, author):
        raise InvalidRequest(
            f"{verifier} and {author} are both {family} models, and would miss the same faults; "
            "name a verifier of another family, or none"
        )
