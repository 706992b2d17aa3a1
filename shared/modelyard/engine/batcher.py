"""Group concurrent writes for one run into one transaction."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from modelyard.base.errors import Unavailable

_MAX_BATCH = 100


class WriteBatcher[Item, Result]:
    """Batches writes by key, without delaying an item that comes alone.

    The first item is written at once. Those with its key that come meanwhile form the next batch.
    """

    def __init__(self, write: Callable[[list[Item]], Awaitable[Sequence[Result]]]) -> None:
        self._write = write
        self._waiting: dict[str, list[tuple[Item, asyncio.Future[Result]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_behind(self) -> bool:
        return any(self._waiting.values())

    def add(self, key: str, item: Item) -> asyncio.Future[Result]:
        if key not in self._waiting:
            self._waiting[key] = []
            task = asyncio.create_task(self._write_all(key))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[key].append((item, result))
        return result

    async def _write_all(self, key: str) -> None:
        waiting = self._waiting[key]
        while batch := waiting[:_MAX_BATCH]:
            del waiting[:_MAX_BATCH]
            await self._write_batch(batch)
        del self._waiting[key]

    async def _write_batch(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._write([item for item, _ in batch])
        except Exception as error:
            for item, future in batch:
                # One bad item must not cost the others their work; an outage is everybody's.
                if len(batch) > 1 and not isinstance(error, Unavailable):
                    await self._write_batch([(item, future)])
                elif not future.done():
                    future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
