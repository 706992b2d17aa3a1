"""A client on the user's own machine, which reads what a request names before sending it."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelyard.operations.operation import Operation, Request, Response
from modelyard.runs.model import RunEvent

if TYPE_CHECKING:
    from modelyard.clients.client import Client


@dataclass(frozen=True)
class OnSiteClient:
    client: "Client"

    async def call(self, operation: Operation[Request, Response], request: Request) -> Response:
        if request.names_local_things:
            request = await asyncio.to_thread(request.gathered)
        return await self.client.call(operation, request)

    def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        return self.client.events(run_id)
