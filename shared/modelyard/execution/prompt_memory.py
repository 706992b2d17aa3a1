"""Bound the memory that plans' prompts take while their calls are in flight.

Each call has its own copy of the texts that its step shares with others, so without a bound a
plan would take its context times its width.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

_MOST_BYTES = 100_000_000
# A prompt this small never waits: a worker's concurrency bounds these.
_SMALL_BYTES = 400_000
# A step then goes back to its queue, so that it neither keeps a worker's thread from another's
# step nor waits here while another worker has room.
_LONGEST_WAIT_S = 5.0


class PromptMemory:
    """The bytes that prompts hold in this process. Large ones wait their turn."""

    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        # In order of arrival: each waiting call's owner and size.
        self._waiting: dict[asyncio.Future[None], tuple[str, int]] = {}

    @asynccontextmanager
    async def room_for(self, owner: str, texts: Sequence[str]) -> AsyncIterator[bool]:
        """Hold room for a prompt made of `texts`. False means that none came free in time."""
        size = _bytes_in_flight(texts)
        turn = asyncio.get_running_loop().create_future()
        if size <= _SMALL_BYTES or self._has_room(owner):
            self._grant(turn, owner, size)
        try:
            if not turn.done():
                self._waiting[turn] = (owner, size)
                await asyncio.wait([turn], timeout=_LONGEST_WAIT_S)
                self._waiting.pop(turn, None)
            yield turn.done()
        finally:
            self._waiting.pop(turn, None)
            if turn.done():
                self._held -= Counter({owner: size})
                self._wake()

    def _has_room(self, owner: str) -> bool:
        """Whether any is left, or the owner has none yet: nobody's plan can stop another's."""
        return self._held.total() < _MOST_BYTES or owner not in self._held

    def _grant(self, turn: asyncio.Future[None], owner: str, size: int) -> None:
        self._held[owner] += size
        turn.set_result(None)

    def _wake(self) -> None:
        """Give the room that is left to waiting calls, first to those whose owner holds least."""
        while self._waiting:
            turn = min(self._waiting, key=lambda each: self._held[self._waiting[each][0]])
            owner, size = self._waiting[turn]
            if not self._has_room(owner):
                return
            del self._waiting[turn]
            self._grant(turn, owner, size)


def _bytes_in_flight(texts: Sequence[str]) -> int:
    """What a prompt takes as one string, as a request's body, and as aiohttp's copy of that.

    Python stores a string at its widest character's width, and keeps the UTF-8 of one that is not
    ASCII beside it.
    """
    chars = sum(map(len, texts))
    wide = [text for text in texts if not text.isascii()]
    if not wide:
        return 3 * chars
    width = max(min(4, sys.getsizeof(text) // len(text)) for text in wide)
    return (width + 4) * chars
