"""What the chain loop works with: a call's context, one attempt's request, and the adapters."""

import math
import time
from dataclasses import dataclass, field
from typing import Protocol

from modelyard.accounting.ledgers import Ledger
from modelyard.domain.calls import Call, ChainCursor
from modelyard.domain.messages import Prompt
from modelyard.domain.rungs import Effort, Rung
from modelyard.domain.workers import WorkerInfo, WorkerRequirements
from modelyard.providers.base import ModelAdapter
from modelyard.providers.passthrough import Passthrough


@dataclass(slots=True)
class CallContext:
    """A call on its way down its chain, with its cursor, its ledger and its owner.

    With a `passthrough`, the caller's own chat request is sent in place of the prompt.
    """

    call: Call
    prompt: Prompt
    cursor: ChainCursor
    ledger: Ledger
    interactive: bool
    owner: str
    passthrough: Passthrough | None = None
    began_at: float = field(default_factory=time.monotonic)

    @property
    def requirements(self) -> WorkerRequirements:
        return WorkerRequirements(self.owner, self.call.location)

    @property
    def time_left_s(self) -> float:
        limit = self.call.timeout_s
        return math.inf if limit is None else self.began_at + limit - time.monotonic()


@dataclass(slots=True)
class AttemptRequest:
    """What one attempt sends to one rung."""

    adapter: ModelAdapter
    rung: Rung
    prompt: Prompt
    effort: Effort | None
    passthrough: Passthrough | None
    # The token limit that is asked for, and the one that is sent, which a budget may have lowered.
    wanted_tokens: int
    max_tokens: int = 0
    renames_limit: bool = False

    @property
    def copies(self) -> int:
        """How many replies are asked for. Each may be billed as a call of its own."""
        return self.passthrough.copies if self.passthrough else 1

    def most_input_tokens(self) -> int:
        # No tokenizer makes more than one token of a byte.
        return self.passthrough.most_input_tokens if self.passthrough else self.prompt.byte_count()


class AdapterPool(Protocol):
    """The providers that the chain loop can call from this process."""

    info: WorkerInfo

    def adapter_for(self, rung: Rung, context: CallContext) -> tuple[ModelAdapter, Rung]:
        """The adapter for a rung that is served here, and the rung with its model's real id."""
