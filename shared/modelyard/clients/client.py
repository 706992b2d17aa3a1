"""What the two clients have in common."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Protocol

from modelyard.callers import ADMIN
from modelyard.clients.on_site import OnSiteClient
from modelyard.errors import BudgetExceeded
from modelyard.operations.operation import Operation, Request, Response
from modelyard.operations.registry import GET_RUN
from modelyard.operations.runs import GetRunRequest
from modelyard.runs.model import RunEvent
from modelyard.runs.views import RunView
from modelyard.startup import Duty, Setup


class Client(Protocol):
    async def call(self, operation: Operation[Request, Response], request: Request) -> Response: ...

    def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        """The run's state, then its events, until it stops moving."""


@asynccontextmanager
async def open_client(setup: Setup, duty: Duty) -> AsyncIterator[Client]:
    """A client of the team server if MODELYARD_URL is set, or else of a service in this process."""
    # Each branch loads libraries that the other has no use for.
    if setup.settings.url:
        from modelyard.clients.remote import RemoteClient

        async with aclosing(RemoteClient(setup.settings.url, setup.settings.token)) as remote:
            yield OnSiteClient(remote)
    else:
        from modelyard.clients.local import LocalClient
        from modelyard.service import open_service

        async with open_service(setup, replace(duty, on_site=True)) as service:
            yield OnSiteClient(LocalClient(service, ADMIN))


async def wait_for(
    client: Client,
    run_id: str,
    timeout_s: float | None,
    on_event: Callable[[RunEvent], Awaitable[None]] | None = None,
) -> RunView:
    """The run, once it has stopped moving or the time is up."""
    if timeout_s != 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), aclosing(client.events(run_id)) as events:
                async for event in events:
                    if on_event:
                        await on_event(event)
    return await client.call(GET_RUN, GetRunRequest(run_id=run_id))


def raise_if_refused(run: RunView) -> None:
    """A run that a budget stopped before it could answer is a refusal, not a result."""
    if run.status == "failed" and run.error and run.error.code == BudgetExceeded.code:
        raise BudgetExceeded(f"{run.error.message} (run {run.id})")
