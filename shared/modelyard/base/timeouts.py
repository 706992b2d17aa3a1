"""A time limit that does not count the time for which this process is paused."""

import asyncio
from types import TracebackType

_CHECK_EVERY_S = 1.0
# A timer that is later than this was held up by a pause, and not by a busy event loop.
_SHORTEST_PAUSE_S = 2.0


class TimeoutWhileAwake:
    """Like `asyncio.timeout`, but a sleep or a SIGSTOP moves the limit on by its own length."""

    def __init__(self, limit_s: float) -> None:
        self._left_s = limit_s
        self._loop = asyncio.get_running_loop()
        self._timeout = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._check_later()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(kind, error, traceback)

    def _check_later(self) -> None:
        wait_s = min(self._left_s, _CHECK_EVERY_S)
        self._left_s -= wait_s
        self._timer = self._loop.call_later(wait_s, self._check, self._loop.time() + wait_s)

    def _check(self, due_at: float) -> None:
        now = self._loop.time()
        if now - due_at < _SHORTEST_PAUSE_S:
            self._left_s -= now - due_at
        else:
            self._left_s = max(self._left_s, _CHECK_EVERY_S)  # to read what has come meanwhile
        if self._left_s <= 0:
            self._timeout.reschedule(now)
        else:
            self._check_later()
