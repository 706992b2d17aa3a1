"""The interface of a client, and how to wait for a run through one."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Protocol

from pydantic import BaseModel

from modelyard.base.errors import BudgetExceeded
from modelyard.base.validation import Strict
from modelyard.domain.runs import RunEvent
from modelyard.domain.views import RunView
from modelyard.operations.base import Operation
from modelyard.operations.registry import GET_RUN
from modelyard.operations.runs import GetRunRequest


class Client(Protocol):
    """Calls operations, in this process or on a team server."""

    async def call[Request: Strict, Response: BaseModel](
        self, operation: Operation[Request, Response], request: Request
    ) -> Response: ...

    def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        """The run's state, then its events, for as long as it is active."""


async def wait_for(
    client: Client,
    run_id: str,
    timeout_s: float | None,
    on_event: Callable[[RunEvent], Awaitable[None]] | None = None,
) -> RunView:
    """The run, once it is no longer active or the time is up."""
    if timeout_s != 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), aclosing(client.events(run_id)) as events:
                async for event in events:
                    if on_event:
                        await on_event(event)
    return await client.call(GET_RUN, GetRunRequest(run_id=run_id))


def raise_if_refused(run: RunView) -> None:
    """Raise `BudgetExceeded` for a run that a budget stopped before it could answer."""
    if run.status == "failed" and run.error and run.error.code == BudgetExceeded.code:
        raise BudgetExceeded(f"{run.error.message} (run {run.id})")
