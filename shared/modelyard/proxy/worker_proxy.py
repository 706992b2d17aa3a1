"""Have a worker serve a chat, as a one-step run, and pass its stream on."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from modelyard.base.errors import BudgetExceeded, ModelyardError
from modelyard.domain.calls import Attempt, Call, ChatDetails, ChatPayload
from modelyard.domain.runs import SubmitOptions
from modelyard.domain.views import RunView
from modelyard.domain.workers import WorkerRequirements
from modelyard.engine.engine import Engine
from modelyard.gateway.streams import Chunk, StreamSubscriber
from modelyard.providers.passthrough import Passthrough
from modelyard.proxy.errors import CompletionFailed, WorkerAbandoned
from modelyard.workers.registry import WorkerRegistry
from modelyard.workflows import chat

# The run's end comes by another way than its chunks, and may overtake the last of them.
_LAST_CHUNK_S = 2.0
_REGISTRY_POLL_S = 0.5
_BROKEN = "the stream from the worker broke off"


@dataclass(frozen=True)
class WorkerProxy:
    """Serves through a worker the chats whose providers this front-end cannot call."""

    engine: Engine
    chunks: StreamSubscriber
    registry: WorkerRegistry

    async def serve(
        self, call: Call, passthrough: Passthrough, options: SubmitOptions, attempts: list[Attempt]
    ) -> tuple[str, bytes]:
        """The rung that answered and, unless it was streamed, its reply. It adds to `attempts`."""
        with self.chunks.expect() as (address, arrivals):
            stream_to = address if passthrough.streams else None
            payload = ChatPayload(body=passthrough.body, stream_to=stream_to)
            call = call.model_copy(update={"chat": payload})
            ending = asyncio.create_task(self._run_to_end(call, options))
            ending.add_done_callback(lambda _: arrivals.put_nowait(None))
            try:
                if passthrough.streams:
                    await _forward_chunks(arrivals, ending, passthrough)
                run = await ending
            finally:
                ending.cancel()

        (step,) = run.steps
        if run.status == "succeeded":
            return step.model, ChatDetails.model_validate(step.details).reply.encode()
        attempts += step.attempts
        reason = run.error.message if run.error else f"run {run.id} was cancelled"
        if step.status == "over_budget":
            raise BudgetExceeded(reason)
        if step.status == "cancelled":
            overdue = run.error is not None and run.error.code == "deadline_exceeded"
            raise WorkerAbandoned(reason, attempts, "timeout" if overdue else None)
        raise CompletionFailed(reason, attempts)

    async def _run_to_end(self, call: Call, options: SubmitOptions) -> RunView:
        submitting = asyncio.create_task(self.engine.submit(chat.chat_spec(call), options))
        try:
            run_id = await asyncio.shield(submitting)
            return await self._end_while_served(run_id, call, WorkerRequirements(options.owner))
        except BaseException:
            with suppress(ModelyardError):  # nobody will read the answer
                await self.engine.cancel(await submitting, None)
            raise

    async def _end_while_served(
        self, run_id: str, call: Call, requirements: WorkerRequirements
    ) -> RunView:
        """Wait for the run to end, or give up once no worker serves its chain.

        It is workers that end an overdue run, so with none left nothing else would.
        """
        ending = asyncio.create_task(self.engine.wait(run_id))
        try:
            while True:
                await asyncio.wait([ending], timeout=_REGISTRY_POLL_S)
                if ending.done():
                    return ending.result()
                if not self.registry.first_served(call.chain, requirements):
                    raise WorkerAbandoned(f"the worker that served {call.chain[0]} is gone", ())
        finally:
            ending.cancel()


async def _forward_chunks(
    arrivals: asyncio.Queue[Chunk | None], ending: asyncio.Task[RunView], passthrough: Passthrough
) -> None:
    """Pass a worker's chunks to the caller. A None among `arrivals` says that the run has ended."""
    passed = 0
    total = None
    while total is None or passed < total:
        try:
            async with asyncio.timeout(None if total is None else _LAST_CHUNK_S):
                chunk = await arrivals.get()
        except TimeoutError:
            raise CompletionFailed(_BROKEN, (), "provider_failed") from None
        if chunk is None:
            total = ChatDetails.model_validate(ending.result().steps[0].details).chunks
        elif chunk.number != passed:
            raise CompletionFailed(_BROKEN, (), "provider_failed")
        else:
            passed += 1
            await passthrough.deliver(chunk.rung, chunk.events.encode())
