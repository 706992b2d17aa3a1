"""Call operations in this process, on behalf of one caller."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from modelyard.app.build import Service
from modelyard.base.errors import Forbidden
from modelyard.domain.callers import Caller
from modelyard.domain.runs import RunEvent
from modelyard.operations.base import Operation, Request, Response


@dataclass(frozen=True)
class LocalClient:
    service: Service
    caller: Caller

    async def call(self, operation: Operation[Request, Response], request: Request) -> Response:
        if operation.admin_only and not self.caller.is_admin:
            raise Forbidden(f"{operation.name} is for admins; ask one to do it")
        return await operation.handler(self.service, self.caller, request)

    def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        return self.service.engine.watch(run_id, self.caller.owner_filter)
