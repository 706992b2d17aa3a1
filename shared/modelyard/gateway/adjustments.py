"""Change a request that a rung has rejected, so that the same rung may take it."""

from modelyard.gateway.context import AttemptRequest, CallContext
from modelyard.gateway.token_limits import lower_limit, raise_limit
from modelyard.providers import failures


def adjust(
    context: CallContext, request: AttemptRequest, failure: failures.ProviderFailure
) -> bool:
    """Change the request in answer to `failure`. False means that no change would help."""
    match failure:
        case failures.EffortUnsupported() if request.effort:
            request.effort = None  # Copilot and Ollama refuse it for models that do not reason
            return True
        case failures.PromptTooLong() if shorter := request.prompt.shortened():
            request.prompt = shorter
            return True
        case failures.LimitMisnamed() if request.max_tokens and not request.renames_limit:
            request.renames_limit = True
            return True
        case failures.LimitTooHigh():
            return lower_limit(context, request, failure.allowed)
        case failures.RanOut():
            return raise_limit(context, request)
        case _:
            return False
