"""Tell a call that its client cancelled from one that ended because the client went away."""

from collections import defaultdict
from typing import Any

import anyio
from mcp.server import ServerRequestContext
from mcp_types import CancelledNotificationParams

# The SDK interrupts the call first, and only then hands on the notification that caused it.
_NOTICE_WITHIN_S = 0.5


class Cancellations:
    """The cancellation notices that a client has sent, by request id.

    Request ids are unique only within a connection, so this is for stdio's one client.
    """

    def __init__(self) -> None:
        self._noticed: defaultdict[str, anyio.Event] = defaultdict(anyio.Event)

    async def note(self, _: object, params: CancelledNotificationParams) -> None:
        self._noticed[str(params.request_id)].set()

    async def include(self, context: ServerRequestContext[Any, Any]) -> bool:
        """Whether the client cancelled this request. It waits a moment for the notice."""
        request_id = str(context.request_id)
        with anyio.move_on_after(_NOTICE_WITHIN_S):
            await self._noticed[request_id].wait()
        return self._noticed.pop(request_id).is_set()
