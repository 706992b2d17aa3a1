"""Change a request that a rung has rejected, so that the same rung may take it."""

from modelyard.domain.rungs import Rung
from modelyard.gateway.context import AttemptRequest, CallContext
from modelyard.gateway.token_limits import lower_limit, raise_limit, wanted_limit
from modelyard.providers import failures
from modelyard.providers.base import ModelAdapter


def adjusted_request(context: CallContext, adapter: ModelAdapter, rung: Rung) -> AttemptRequest:
    """The call's next request to a rung, with the changes that `adjust` has noted."""
    adjustments = context.cursor.adjustments
    prompt = context.prompt
    for _ in range(adjustments.times_shortened):
        prompt = prompt.shortened() or prompt
    return AttemptRequest(
        adapter,
        rung,
        prompt,
        None if adjustments.drops_effort else context.call.effort,
        context.passthrough,
        wanted_tokens=wanted_limit(context),
        renames_limit=adjustments.renames_limit,
    )


def adjust(
    context: CallContext, request: AttemptRequest, failure: failures.ProviderFailure
) -> bool:
    """Note a change in answer to `failure`. False means that no change would help."""
    adjustments = context.cursor.adjustments
    match failure:
        case failures.EffortUnsupported() if request.effort:
            # Copilot and Ollama refuse it for models that do not reason.
            adjustments.drops_effort = True
            return True
        case failures.PromptTooLong() if request.prompt.shortened():
            adjustments.times_shortened += 1
            return True
        case failures.LimitMisnamed() if request.max_tokens and not request.renames_limit:
            adjustments.renames_limit = True
            return True
        case failures.LimitTooHigh():
            return lower_limit(context, request, failure.allowed)
        case failures.RanOut():
            return raise_limit(context, request)
        case _:
            return False
