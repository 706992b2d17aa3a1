"""A call on its way down a chain."""

import math
import time
from dataclasses import dataclass, field

from modelyard.catalog.schema import Effort, Rung
from modelyard.gateway.calls import Call, Ledger, Need, Walk
from modelyard.providers.endpoint import Endpoint
from modelyard.providers.messages import Prompt
from modelyard.providers.relay import Relay


@dataclass(slots=True)
class Errand:
    """With a `relay` it is a caller's own chat request that is sent, and not the prompt."""

    call: Call
    prompt: Prompt
    walk: Walk
    ledger: Ledger
    urgent: bool
    owner: str
    relay: Relay | None = None
    began_at: float = field(default_factory=time.monotonic)

    @property
    def need(self) -> Need:
        return Need(self.owner, self.call.place)

    @property
    def time_left_s(self) -> float:
        limit = self.call.timeout_s
        return math.inf if limit is None else self.began_at + limit - time.monotonic()


@dataclass(slots=True)
class Request:
    """What is sent to one rung; a CLI has no endpoint. A rejection may change it for a retry."""

    endpoint: Endpoint | None
    rung: Rung
    prompt: Prompt
    effort: Effort | None
    relay: Relay | None
    sees_repo: bool = False

    @property
    def generated(self) -> str:
        """What a relayed reply has held so far."""
        return self.relay.generated if self.relay and self.endpoint else ""

    def byte_count(self) -> int:
        return (self.relay or self.prompt).byte_count()
