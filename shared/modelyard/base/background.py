"""TODO."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from modelyard.base.errors import ModelyardError

TICK_S = 1.0

log = structlog.get_logger()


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
