"""The embedded dispatcher: a step is an asyncio task, and a chord's callback is another."""

import asyncio
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, Protocol, override

from modelyard.base.errors import Unavailable
from modelyard.dispatch.base import Dispatcher, Outbox, PhaseRef, StepMessage


class StepConsumer(Protocol):
    """What the embedded dispatcher hands its messages to."""

    async def execute(self, message: StepMessage) -> object: ...

    async def close_phase(self, run_id: str, phase_id: str) -> object: ...


class LocalDispatcher(Dispatcher):
    """Runs steps in this process. While it has no consumer, it leaves them to the sweep."""

    def __init__(self) -> None:
        self._consumer: StepConsumer | None = None
        self._tasks: set[asyncio.Task[object]] = set()

    def deliver_to(self, consumer: StepConsumer) -> None:
        self._consumer = consumer

    @override
    def dispatch(self, outbox: Outbox) -> None:
        if consumer := self._consumer:
            for message in outbox.to_run:
                self._start(consumer.execute(message))
            for phase in outbox.drained:
                self._start(_close_phase(consumer, phase))

    @override
    def add_providers(self, worker: str, providers: Iterable[str]) -> None:
        """Do nothing: this process is given every step."""

    @override
    async def aclose(self) -> None:
        self._consumer = None
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _close_phase(consumer: StepConsumer, phase: PhaseRef) -> None:
    with suppress(Unavailable):  # the sweep closes it instead
        await consumer.close_phase(phase.run_id, phase.id)
