"""Have a worker serve a chat, as a one-step run, and pass its stream on."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

from modelyard.chat.failure import Unanswered
from modelyard.errors import BudgetExceeded, ModelyardError
from modelyard.gateway.calls import Attempt, Call, Chat
from modelyard.gateway.chunks import Chunk, Chunks
from modelyard.providers.relay import Sink
from modelyard.runs.engine import Engine
from modelyard.runs.model import Blueprint, Json, Terms
from modelyard.runs.views import RunView
from modelyard.workflows import chat

# The run's end comes by another way than its chunks, and may overtake the last of them.
_LAST_CHUNK_S = 2.0
_BROKEN = "the stream from the worker broke off"


@dataclass(frozen=True)
class ByWorker:
    engine: Engine
    chunks: Chunks

    async def serve(
        self, call: Call, body: Json, terms: Terms, sink: Sink | None, earlier: Sequence[Attempt]
    ) -> tuple[str, bytes]:
        """The rung that answered and, unless it was streamed, its reply."""
        with self.chunks.expect() as (address, arrivals):
            order = Chat(body=body, stream_to=address if sink else None)
            blueprint = chat.blueprint(call.model_copy(update={"chat": order}))
            ending = asyncio.create_task(self._see_through(blueprint, terms))
            ending.add_done_callback(lambda _: arrivals.put_nowait(None))
            try:
                if sink:
                    await _pass_on(arrivals, ending, sink)
                run = await ending
            finally:
                ending.cancel()
        (step,) = run.steps
        if run.status == "succeeded":
            return step.model, step.details["reply"].encode()
        reason = run.error.message if run.error else f"run {run.id} was cancelled"
        if step.status == "over_budget":
            raise BudgetExceeded(reason)
        overdue = run.error is not None and run.error.code == "deadline_exceeded"
        raise Unanswered(reason, [*earlier, *step.attempts], "timeout" if overdue else None)

    async def _see_through(self, blueprint: Blueprint, terms: Terms) -> RunView:
        submitting = asyncio.create_task(self.engine.submit(blueprint, terms))
        try:
            run_id = await asyncio.shield(submitting)
            async with aclosing(self.engine.watch(run_id, None)) as events:
                async for _ in events:
                    pass
            return await self.engine.view(run_id, None)
        except asyncio.CancelledError:
            with suppress(ModelyardError):  # nobody will read the answer
                await self.engine.cancel(await submitting, None)
            raise


async def _pass_on(
    arrivals: asyncio.Queue[Chunk | None], ending: asyncio.Task[RunView], sink: Sink
) -> None:
    passed, total = 0, None
    while total is None or passed < total:
        try:
            async with asyncio.timeout(None if total is None else _LAST_CHUNK_S):
                chunk = await arrivals.get()
        except TimeoutError:
            raise Unanswered(_BROKEN, (), "provider_failed") from None
        if chunk is None:
            total = ending.result().steps[0].details.get("chunks", 0)
        elif chunk.number != passed:
            raise Unanswered(_BROKEN, (), "provider_failed")
        else:
            passed += 1
            await sink(chunk.rung, chunk.events.encode())
