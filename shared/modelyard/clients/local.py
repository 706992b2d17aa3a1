"""Call operations in this process, on behalf of one caller."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from pydantic import BaseModel

from modelyard.base.errors import Forbidden
from modelyard.base.validation import Strict
from modelyard.domain.callers import Caller
from modelyard.domain.runs import RunEvent
from modelyard.monitoring.monitor import Metrics
from modelyard.operations.base import Operation
from modelyard.operations.context import OperationContext


@dataclass(frozen=True)
class LocalClient:
    """Runs each operation's handler here, as `caller`."""

    context: OperationContext
    caller: Caller

    async def call[Request: Strict, Response: BaseModel](
        self, operation: Operation[Request, Response], request: Request
    ) -> Response:
        if operation.admin_only and not self.caller.is_admin:
            raise Forbidden(f"{operation.name} is for admins; ask one to do it")
        return await operation.handler(self.context, self.caller, request)

    def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        return self.context.engine.watch(run_id, self.caller.owner_filter)

    async def check_visible(self, run_id: str) -> None:
        """Raise `NotFound` unless the caller may see this run."""
        await self.context.runs.progress(run_id, self.caller.owner_filter)

    async def metrics(self) -> Metrics:
        if not self.caller.is_admin:
            raise Forbidden("the metrics are for admins; ask one for a token")
        return await self.context.monitor.metrics()
