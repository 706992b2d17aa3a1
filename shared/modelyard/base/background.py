"""Run a process's background loops, such as its heartbeat, and stop them when it exits."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

import structlog

from modelyard.base.errors import ModelyardError

TICK_S = 1.0

log = structlog.get_logger()


class BackgroundTasks:
    """Loops that run until their exit stack unwinds, and are stopped in reverse order.

    It is not a TaskGroup, in which one crashed loop would end the others, such as the one that
    renews leases.
    """

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack

    def spawn(self, loop: Coroutine[Any, Any, None]) -> None:
        self._stack.push_async_callback(_stop, asyncio.create_task(loop))

    def repeat(self, work: Callable[[], Awaitable[object]], interval_s: float = TICK_S) -> None:
        self.spawn(every(interval_s, work))


async def every(interval_s: float, work: Callable[[], Awaitable[object]]) -> None:
    """Repeat `work` until cancelled. A failure is logged, once, and does not end the repeating."""
    failing = False
    while True:
        await asyncio.sleep(interval_s)
        try:
            await work()
            failing = False
        except Exception as error:
            if not failing:
                expected = isinstance(error, ModelyardError)
                log.warning("upkeep_failed", job=work.__name__, cause=error, exc_info=not expected)
            failing = True


async def _stop(task: asyncio.Task[None]) -> None:
    # A cancellation can be swallowed by a timeout that fires at the same moment.
    while task.cancel():
        await asyncio.wait([task], timeout=0.1)
