"""The interface between the chain loop and whatever answers a call."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from modelyard.domain.messages import Completion, Message, ToolSpec
from modelyard.domain.rungs import Effort, Rung
from modelyard.providers.passthrough import Passthrough


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """What one attempt asks of one model, in no protocol's own form."""

    rung: Rung
    messages: Sequence[Message]
    max_tokens: int
    effort: Effort | None = None
    tools: Sequence[ToolSpec] = ()


@dataclass(slots=True)
class ProgressSink:
    """Where an adapter reports on an attempt while it runs."""

    on_progress: Callable[[str], None]
    # An agent CLI's conversation, which is then known even if the attempt fails.
    thread: str | None = None


class ModelAdapter(ABC):
    """Makes one attempt at one completion, and raises a `ProviderFailure` if that fails.

    Retries, fallback, breakers and budgets are above it, in the chain loop.
    """

    # A limit on an attempt that the chain loop enforces, and does not count against the provider.
    time_limit_s: float = math.inf
    # Whether what answers can read the call's repository.
    sees_repo: bool = False

    @abstractmethod
    async def complete(self, request: ModelRequest, sink: ProgressSink) -> Completion: ...

    async def forward(
        self, passthrough: Passthrough, rung: Rung, effort: Effort | None, sink: ProgressSink
    ) -> Completion:
        """Answer a caller's own request, by translating it and its reply.

        An adapter that speaks the caller's protocol overrides this, to pass the bytes through.
        """
        request = ModelRequest(rung, passthrough.text_messages(), max_tokens=0, effort=effort)
        completion = await self.complete(request, sink)
        await passthrough.reply_with(rung.with_model(completion.model), completion)
        return completion
