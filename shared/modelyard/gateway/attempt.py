"""Make one attempt on one rung, and record it in the ledger however it ends."""

import asyncio
import math
import time
from collections.abc import Awaitable

from modelyard.accounting.prices import cost_of, highest_cost
from modelyard.base.timeouts import TimeoutWhileAwake
from modelyard.catalog.schema import Catalog
from modelyard.domain.calls import Attempt
from modelyard.domain.messages import Completion, TokenUsage
from modelyard.domain.repos import MergeConflict
from modelyard.gateway.context import AttemptRequest, CallContext
from modelyard.gateway.estimates import highest_usage, usual_usage
from modelyard.providers import failures
from modelyard.providers.base import ModelRequest, ProgressSink

_NO_USAGE = TokenUsage(0, 0, cost_usd=0.0)
# A connection that is lost sooner than this was dead already, or had no server behind it.
_AT_ONCE_S = 0.5


async def make_attempt(
    catalog: Catalog, worker: str, context: CallContext, request: AttemptRequest, attempt_id: str
) -> Completion:
    started_at = time.time()
    started_clock = time.monotonic()
    sink = ProgressSink(context.ledger.note_progress)

    def record(
        outcome: str,
        error: str | None,
        reported: TokenUsage | None,
        *,
        has_stopped: bool = False,
        text: str = "",
    ) -> None:
        """Record the attempt, with the usage `reported` or else with an estimate."""
        took_s = time.monotonic() - started_clock
        if usage := reported:
            cost_usd = cost_of(catalog, request.rung, usage)
        else:
            generated = sink.generated or text
            usage, cost_usd = _estimate(
                catalog, request, generated, took_s, has_stopped=has_stopped
            )
        context.ledger.record(
            Attempt(
                id=attempt_id,
                model=str(request.rung),
                task_type=context.call.task_type,
                outcome=outcome,
                error=error,
                worker=worker,
                started_at=started_at,
                latency_ms=round(took_s * 1000),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost_usd=cost_usd,
                estimated=reported is None,
                cached_tokens=usage.cached_tokens,
                cost_reported=usage.cost_usd is not None,
                thread=sink.thread,
            )
        )

    try:
        completion = await _send(context, request, sink)
    except failures.ProviderFailure as failure:
        has_stopped = _has_stopped(failure, sink, time.monotonic() - started_clock)
        record(failure.outcome, str(failure), _reported(failure, sink), has_stopped=has_stopped)
        raise
    except MergeConflict:  # it was met before any call
        raise
    except BaseException as error:
        # Our own bug too: the call may have been paid for, and recording it ends its reservation.
        outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "crashed"
        usage = sink.final_usage if sink.may_have_arrived else _NO_USAGE
        record(outcome, None, usage, has_stopped=sink.is_in_mid_stream)
        raise

    request.rung = request.rung.with_model(completion.model)
    record("ok", None, completion.usage, text="" if completion.usage else completion.text)
    return completion


def _send(
    context: CallContext, request: AttemptRequest, sink: ProgressSink
) -> Awaitable[Completion]:
    adapter, passthrough = request.adapter, request.passthrough
    asked = ModelRequest(
        request.rung,
        () if passthrough else request.prompt.messages(),
        request.max_tokens,
        request.effort,
        renames_limit=request.renames_limit,
    )
    sending = (
        adapter.forward(passthrough, asked, sink) if passthrough else adapter.complete(asked, sink)
    )
    limit_s = min(context.time_left_s, adapter.time_limit_s)
    return sending if limit_s == math.inf else _within(limit_s, sending)


async def _within(limit_s: float, sending: Awaitable[Completion]) -> Completion:
    try:
        async with TimeoutWhileAwake(limit_s):
            return await sending
    except TimeoutError:
        raise failures.OutOfTime(f"no answer within the {limit_s:.4g} s allowed") from None


def _reported(failure: failures.ProviderFailure, sink: ProgressSink) -> TokenUsage | None:
    """A failed attempt's usage. None means that it may be billed, and must be estimated."""
    # Some providers report a running total, which is stale if their stream breaks off.
    is_stale = isinstance(failure, failures.BrokenReply) and sink.is_in_mid_stream
    if not is_stale and (usage := failure.usage or sink.final_usage):
        return usage
    failed_at_work = sink.was_accepted and isinstance(
        failure, failures.ProviderUnavailable | failures.Refused
    )
    may_be_billed = sink.may_have_arrived and (failure.may_be_billed or failed_at_work)
    return None if may_be_billed or sink.generated else _NO_USAGE


def _has_stopped(failure: failures.ProviderFailure, sink: ProgressSink, took_s: float) -> bool:
    """Whether the model stopped at the failure. If not, it may finish its reply and bill it."""
    if isinstance(failure, failures.ConnectionFailed) or sink.gateway_timed_out:
        return sink.asks_for_stream or took_s < _AT_ONCE_S
    return isinstance(failure, failures.ProviderUnavailable) or sink.is_in_mid_stream


def _estimate(
    catalog: Catalog, request: AttemptRequest, generated: str, took_s: float, *, has_stopped: bool
) -> tuple[TokenUsage, float | None]:
    """An estimated usage and its cost. Where there is a price, it errs high."""
    speed = catalog.providers[request.rung.provider].max_tokens_per_s
    highest = highest_usage(request, generated, took_s, speed, has_stopped=has_stopped)
    cost_usd = highest_cost(catalog, request.rung, highest)
    return highest if cost_usd else usual_usage(request, generated), cost_usd
