"""A client on the user's own machine, which reads what a request names before sending it."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from modelyard.clients.base import Client
from modelyard.domain.runs import RunEvent
from modelyard.operations.base import Operation, Request, Response


@dataclass(frozen=True)
class LocalInputClient:
    client: Client

    async def call(self, operation: Operation[Request, Response], request: Request) -> Response:
        if request.has_local_inputs:
            request = await asyncio.to_thread(request.gathered)
        return await self.client.call(operation, request)

    def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        return self.client.events(run_id)
