"""Make one attempt on one rung, and book it however it ends."""

import asyncio
import math
import time
from collections.abc import Awaitable

from modelyard.accounting.prices import BYTES_PER_TOKEN, cost_of
from modelyard.catalog.schema import Catalog
from modelyard.domain.calls import Attempt
from modelyard.domain.messages import Completion, TokenUsage
from modelyard.domain.repos import AgentOptions
from modelyard.domain.rungs import Rung
from modelyard.execution.pool import ProviderPool
from modelyard.gateway.context import AttemptRequest, CallContext
from modelyard.providers import failures
from modelyard.providers.base import ProgressSink
from modelyard.workspace.merging import MergeConflict

_NOTHING = TokenUsage(0, 0, cost_usd=0.0)


async def attempt(
    catalog: Catalog, pool: ProviderPool, context: CallContext, request: AttemptRequest, id: str
) -> Completion:
    started_at, clock = time.time(), time.monotonic()
    sink = ProgressSink(context.ledger.note_progress)

    def book(
        outcome: str, error: str | None, reported: TokenUsage | None, text: str | None
    ) -> None:
        """`text` is what was generated, for an estimate; None if nothing can be billed."""
        usage = reported or (_NOTHING if text is None else _estimate(request, text))
        context.ledger.record(
            Attempt(
                id=id,
                model=str(request.rung),
                task_type=context.call.task_type,
                outcome=outcome,
                error=error,
                worker=pool.name,
                started_at=started_at,
                latency_ms=round((time.monotonic() - clock) * 1000),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost_usd=cost_of(catalog, request.rung, usage),
                estimated=reported is None and text is not None,
                cached_tokens=usage.cached_tokens,
                cost_reported=usage.cost_usd is not None,
                thread=sink.thread,
            )
        )

    try:
        completion = await _send(catalog, pool, context, request, sink)
    except failures.ProviderFailure as failure:
        billable = request.generated or ("" if failure.may_be_billed else None)
        book(failure.outcome, str(failure), failure.usage, billable)
        raise
    except MergeConflict:  # it was met before any call
        raise
    except BaseException as error:
        # Our own bug too: the call may have been paid for, and booking it ends its reservation.
        outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "crashed"
        book(outcome, None, None, request.generated)
        raise
    text = None if completion.usage else request.generated or completion.text
    book("ok", None, completion.usage, text)
    return completion


def _send(
    catalog: Catalog,
    pool: ProviderPool,
    context: CallContext,
    request: AttemptRequest,
    sink: ProgressSink,
) -> Awaitable[Completion]:
    endpoint, rung, limit_s = request.endpoint, request.rung, context.time_left_s
    sending: Awaitable[Completion]
    if endpoint is None:
        job = context.call.agent_options or AgentOptions()
        usual_s = catalog.timeouts.cli_s if context.interactive else catalog.timeouts.cli_job_s
        limit_s = min(limit_s, job.timeout_s or usual_s)
        sending = _ask_cli(pool, context, request, job, sink)
    elif request.passthrough:
        sending = request.passthrough.send(pool.chat, endpoint, rung, request.effort)
    else:
        limit = context.call.max_tokens
        sending = pool.chat.complete(endpoint, rung.model, request.prompt, limit, request.effort)
    return sending if limit_s == math.inf else _within(limit_s, sending)


async def _within(limit_s: float, sending: Awaitable[Completion]) -> Completion:
    try:
        async with asyncio.timeout(limit_s):
            return await sending
    except TimeoutError:
        raise failures.OutOfTime(f"no answer within the {limit_s:.4g} s allowed") from None


async def _ask_cli(
    pool: ProviderPool,
    context: CallContext,
    request: AttemptRequest,
    job: AgentOptions,
    sink: ProgressSink,
) -> Completion:
    (provider, model), location, passthrough = (
        request.rung,
        context.call.location,
        request.passthrough,
    )
    cli = pool.host.clis[provider]
    request.sees_repo = cli.takes_a_repo(job)
    repo = pool.host.folder_of(location) if location and request.sees_repo else None
    prompt = passthrough.as_prompt() if passthrough else request.prompt
    completion = await cli.complete(model, prompt, request.effort, job, repo, sink)
    request.rung = Rung(provider, completion.model)
    if passthrough:
        await passthrough.take_text(request.rung, completion)
    return completion


def _estimate(request: AttemptRequest, text: str) -> TokenUsage:
    return TokenUsage(
        input_tokens=-(-request.byte_count() // BYTES_PER_TOKEN),
        output_tokens=-(-len(text.encode()) // BYTES_PER_TOKEN),
    )
