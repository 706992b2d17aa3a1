"""A time limit that does not count the time for which this process is paused."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_CHECK_EVERY_S = 1.0
# A timer that is later than this was held up by a pause, and not by a busy event loop.
_SHORTEST_PAUSE_S = 2.0


@asynccontextmanager
async def timeout_while_awake(limit_s: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but a sleep or a SIGSTOP moves the limit on by its own length."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check(due_at: float, left_s: float) -> None:
        nonlocal timer
        now = loop.time()
        if now - due_at < _SHORTEST_PAUSE_S:
            left_s -= now - due_at
        else:
            left_s = max(left_s, _CHECK_EVERY_S)  # to read what has come meanwhile
        if left_s <= 0:
            timeout.reschedule(now)
        else:
            timer = check_later(left_s)

    def check_later(left_s: float) -> asyncio.TimerHandle:
        wait_s = min(left_s, _CHECK_EVERY_S)
        return loop.call_later(wait_s, check, loop.time() + wait_s, left_s - wait_s)

    async with asyncio.timeout(None) as timeout:
        timer = check_later(limit_s)
        try:
            yield
        finally:
            timer.cancel()
