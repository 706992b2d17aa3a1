"""Let a crowd share one piece of work, at no cost to whoever comes alone."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from modelyard.base.errors import Unavailable

_LARGEST = 100


class WriteBatcher[Item, Result]:
    """An item is worked on at once. Those of its key that come meanwhile go together next."""

    def __init__(self, work: Callable[[list[Item]], Awaitable[Sequence[Result]]]) -> None:
        self._work = work
        self._waiting: dict[str, list[tuple[Item, asyncio.Future[Result]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_behind(self) -> bool:
        return any(self._waiting.values())

    def add(self, key: str, item: Item) -> asyncio.Future[Result]:
        if key not in self._waiting:
            self._waiting[key] = []
            self._tasks.add(task := asyncio.create_task(self._work_off(key)))
            task.add_done_callback(self._tasks.discard)
        self._waiting[key].append((item, result := asyncio.get_running_loop().create_future()))
        return result

    async def _work_off(self, key: str) -> None:
        waiting = self._waiting[key]
        while batch := waiting[:_LARGEST]:
            del waiting[:_LARGEST]
            await self._work_on(batch)
        del self._waiting[key]

    async def _work_on(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._work([item for item, _ in batch])
        except Exception as error:
            for item, future in batch:
                # One bad item must not cost the others their work; an outage is everybody's.
                if len(batch) > 1 and not isinstance(error, Unavailable):
                    await self._work_on([(item, future)])
                elif not future.done():
                    future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
