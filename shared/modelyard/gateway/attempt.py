"""Make one attempt on one rung, and record it in the ledger however it ends."""

import asyncio
import math
import time
from collections.abc import Awaitable

from modelyard.accounting.prices import BYTES_PER_TOKEN, cost_of
from modelyard.catalog.schema import Catalog
from modelyard.domain.calls import Attempt
from modelyard.domain.messages import Completion, TokenUsage
from modelyard.domain.repos import MergeConflict
from modelyard.gateway.context import AttemptRequest, CallContext
from modelyard.providers import failures
from modelyard.providers.base import ModelRequest, ProgressSink

_NO_USAGE = TokenUsage(0, 0, cost_usd=0.0)


async def make_attempt(
    catalog: Catalog, worker: str, context: CallContext, request: AttemptRequest, attempt_id: str
) -> Completion:
    started_at = time.time()
    started_clock = time.monotonic()
    sink = ProgressSink(context.ledger.note_progress)

    def record(
        outcome: str, error: str | None, reported: TokenUsage | None, generated: str | None
    ) -> None:
        """Record the attempt, with the usage `reported` or else one estimated from `generated`.

        With neither, it costs nothing.
        """
        usage = reported or (_NO_USAGE if generated is None else _estimate(request, generated))
        context.ledger.record(
            Attempt(
                id=attempt_id,
                model=str(request.rung),
                task_type=context.call.task_type,
                outcome=outcome,
                error=error,
                worker=worker,
                started_at=started_at,
                latency_ms=round((time.monotonic() - started_clock) * 1000),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost_usd=cost_of(catalog, request.rung, usage),
                estimated=reported is None and generated is not None,
                cached_tokens=usage.cached_tokens,
                cost_reported=usage.cost_usd is not None,
                thread=sink.thread,
            )
        )

    try:
        completion = await _send(context, request, sink)
    except failures.ProviderFailure as failure:
        billable = request.generated or ("" if failure.may_be_billed else None)
        record(failure.outcome, str(failure), failure.usage, billable)
        raise
    except MergeConflict:  # it was met before any call
        raise
    except BaseException as error:
        # Our own bug too: the call may have been paid for, and recording it ends its reservation.
        outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "crashed"
        record(outcome, None, None, request.generated)
        raise

    request.rung = request.rung.with_model(completion.model)
    generated = None if completion.usage else request.generated or completion.text
    record("ok", None, completion.usage, generated)
    return completion


def _send(
    context: CallContext, request: AttemptRequest, sink: ProgressSink
) -> Awaitable[Completion]:
    adapter, rung, effort = request.adapter, request.rung, request.effort
    if request.passthrough:
        request.passthrough.start_attempt()
        sending = adapter.forward(request.passthrough, rung, effort, sink)
    else:
        messages = request.prompt.messages()
        sending = adapter.complete(
            ModelRequest(rung, messages, context.call.max_tokens, effort), sink
        )
    limit_s = min(context.time_left_s, adapter.time_limit_s)
    return sending if limit_s == math.inf else _within(limit_s, sending)


async def _within(limit_s: float, sending: Awaitable[Completion]) -> Completion:
    try:
        async with asyncio.timeout(limit_s):
            return await sending
    except TimeoutError:
        raise failures.OutOfTime(f"no answer within the {limit_s:.4g} s allowed") from None


def _estimate(request: AttemptRequest, generated: str) -> TokenUsage:
    return TokenUsage(
        input_tokens=math.ceil(request.byte_count() / BYTES_PER_TOKEN),
        output_tokens=math.ceil(len(generated.encode()) / BYTES_PER_TOKEN),
    )
