"""The interface between the chain loop and whatever answers a call."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from modelyard.domain.messages import Completion, Message, TokenUsage, ToolSpec
from modelyard.domain.rungs import Effort, Rung
from modelyard.providers.passthrough import Passthrough


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """What one attempt asks of one model, in no protocol's own form."""

    rung: Rung
    messages: Sequence[Message]
    # 0 sends no limit.
    max_tokens: int
    effort: Effort | None = None
    tools: Sequence[ToolSpec] = ()
    # Whether the limit goes under the protocol's other name for it, not the provider's usual one.
    renames_limit: bool = False


class ReplySoFar(Protocol):
    """A reply that is being read."""

    streamed: bool
    usage: TokenUsage | None

    @property
    def generated(self) -> str: ...

    @property
    def is_finished(self) -> bool: ...


@dataclass(slots=True)
class ProgressSink:
    """Where an adapter reports on an attempt while it runs."""

    on_progress: Callable[[str], None]
    # An agent CLI's conversation, which is then known even if the attempt fails.
    thread: str | None = None
    # The rest is for working out what an attempt that ends early has cost.
    asks_for_stream: bool = False
    # False while it is sure that no model has the request.
    may_have_arrived: bool = True
    # Whether the provider took the request on, whatever came of it.
    was_accepted: bool = False
    # Whether a server in front of the model stopped waiting for it.
    gateway_timed_out: bool = False
    reply: ReplySoFar | None = None

    def note_sent(self) -> None:
        self.may_have_arrived = True

    @property
    def generated(self) -> str:
        return self.reply.generated if self.reply else ""

    @property
    def is_in_mid_stream(self) -> bool:
        """Whether closing the connection now would stop the provider before the reply's end."""
        if self.reply is None:
            return self.asks_for_stream
        return self.reply.streamed and not self.reply.is_finished

    @property
    def final_usage(self) -> TokenUsage | None:
        return self.reply.usage if self.reply and self.reply.is_finished else None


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
        self, passthrough: Passthrough, request: ModelRequest, sink: ProgressSink
    ) -> Completion:
        """Answer a caller's own request, by translating it and its reply.

        `request` has no messages. An adapter that speaks the caller's protocol overrides this, to
        pass the bytes through.
        """
        translated = replace(request, messages=passthrough.text_messages())
        completion = await self.complete(translated, sink)
        await passthrough.reply_with(request.rung.with_model(completion.model), completion)
        return completion
