"""The embedded dispatcher: a step is an asyncio task, and a chord's callback is another."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from modelyard.base.errors import Unavailable
from modelyard.dispatch.base import Outbox, PhaseRef
from modelyard.engine.engine import Engine
from modelyard.execution.executor import Executor


class LocalDispatcher:
    def __init__(self, engine: Engine, executor: Executor) -> None:
        self._engine = engine
        self._executor = executor
        self._tasks: set[asyncio.Task[object]] = set()

    def send(self, outbox: Outbox) -> None:
        self._engine.listeners.deliver(outbox.events)
        for message in outbox.to_run:
            self._start(self._executor.execute(message))
        for phase in outbox.drained:
            self._start(self._close(phase))

    async def aclose(self) -> None:
        self._engine.after_commit.remove(self.send)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    async def _close(self, phase: PhaseRef) -> None:
        with suppress(Unavailable):  # the sweep closes it instead
            await self._engine.close_phase(phase.run_id, phase.id)

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
