"""The chain for a chat request. Nobody is there to take a hand-back, so it is unattended."""

from typing import Any, NamedTuple

from modelyard.base.errors import InvalidRequest
from modelyard.catalog.chains import supports
from modelyard.domain.calls import Call
from modelyard.domain.rungs import CALLER, LOCAL, Ability, Rung
from modelyard.proxy.errors import UnknownModel
from modelyard.proxy.request import AUTO, ChatRequest
from modelyard.routing.router import Router, RoutingConditions

_FOR_IMAGES = "vision"


class RoutedCall(NamedTuple):
    """A chat's call, and how it was routed."""

    call: Call
    # The assessment and the reason, if the request left the model to routing.
    routing: dict[str, Any] | None = None


def route_chat(router: Router, request: ChatRequest, conditions: RoutingConditions) -> RoutedCall:
    if request.model != AUTO:
        try:
            chain = router.named_chain(request.model, conditions)
        except InvalidRequest as error:
            kind = InvalidRequest if conditions.local_only else UnknownModel
            raise kind(str(error), param="model") from None
        call = _call(router, request, conditions, request.model, chain)
        call.local_only = router.stays_local(chain, conditions)
        return RoutedCall(call)

    route = router.route(request.task(), conditions)
    chain = route.rungs
    if "images" in request.needs:
        chain += router.permitted(router.chain_of(_FOR_IMAGES, conditions), conditions)
    call = _call(router, request, conditions, route.model, chain)
    call.task_type = route.task_type
    call.local_only = route.local_only

    routing = {
        "complexity": route.complexity,
        "taskType": route.task_type,
        "reason": route.reason,
        "features": route.features.model_dump(),
        "intent": route.intent,
        "effort": request.effort,
    }
    return RoutedCall(call, {name: value for name, value in routing.items() if value is not None})


def _call(
    router: Router,
    request: ChatRequest,
    conditions: RoutingConditions,
    model: str,
    chain: list[Rung],
) -> Call:
    chain = [rung for rung in dict.fromkeys(chain) if rung.provider != CALLER]
    if request.needs:
        chain = _able(router, request.needs, model, _with_local_ids(chain, conditions))
    max_tokens = router.catalog.level(request.effort).max_tokens if request.effort else 0
    return Call(model=model, chain=chain, text="", max_tokens=max_tokens, effort=request.effort)


def _with_local_ids(chain: list[Rung], conditions: RoutingConditions) -> list[Rung]:
    """The chain with `local:` replaced by each local model, since their abilities differ."""
    listed = conditions.local_rungs
    return [*(listed if rung == (LOCAL, "") else [rung]) for rung in chain]


def _able(router: Router, needs: tuple[Ability, ...], model: str, chain: list[Rung]) -> list[Rung]:
    """The rungs that have every ability that the request needs. Raises if there is none."""
    for ability in needs:
        if not (chain := [rung for rung in chain if supports(router.catalog, rung, ability)]):
            what = "response_format, n or attachments" if ability == "options" else ability
            raise InvalidRequest(
                f"no rung of {model} is known to take {what}; name another model, "
                "or say that one does under [abilities] in the config file",
                param="model",
            )
    return chain
