"""Make one attempt on one rung, and book it however it ends."""

import asyncio
import math
import time
from collections.abc import Awaitable

from modelyard.catalog.schema import Catalog, Rung
from modelyard.gateway.calls import Attempt
from modelyard.gateway.errand import Errand, Request
from modelyard.gateway.prices import BYTES_PER_TOKEN, cost_of
from modelyard.gateway.reach import Reach
from modelyard.providers import failures
from modelyard.providers.cli.session import Watcher
from modelyard.providers.messages import Completion, Usage
from modelyard.repos.jobs import Job
from modelyard.repos.merging import MergeConflict

_NOTHING = Usage(0, 0, cost_usd=0.0)


async def attempt(
    catalog: Catalog, reach: Reach, errand: Errand, request: Request, id: str
) -> Completion:
    started_at, clock = time.time(), time.monotonic()
    watcher = Watcher(errand.ledger.note_progress)

    def book(outcome: str, error: str | None, reported: Usage | None, text: str | None) -> None:
        """`text` is what was generated, for an estimate; None if nothing can be billed."""
        usage = reported or (_NOTHING if text is None else _estimate(request, text))
        errand.ledger.record(
            Attempt(
                id=id,
                model=str(request.rung),
                task_type=errand.call.task_type,
                outcome=outcome,
                error=error,
                worker=reach.name,
                started_at=started_at,
                latency_ms=round((time.monotonic() - clock) * 1000),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost_usd=cost_of(catalog, request.rung, usage),
                estimated=reported is None and text is not None,
                cached_tokens=usage.cached_tokens,
                cost_reported=usage.cost_usd is not None,
                thread=watcher.thread,
            )
        )

    try:
        completion = await _send(catalog, reach, errand, request, watcher)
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
    catalog: Catalog, reach: Reach, errand: Errand, request: Request, watcher: Watcher
) -> Awaitable[Completion]:
    endpoint, rung, limit_s = request.endpoint, request.rung, errand.time_left_s
    sending: Awaitable[Completion]
    if endpoint is None:
        job = errand.call.job or Job()
        usual_s = catalog.timeouts.cli_s if errand.urgent else catalog.timeouts.cli_job_s
        limit_s = min(limit_s, job.timeout_s or usual_s)
        sending = _ask_cli(reach, errand, request, job, watcher)
    elif request.relay:
        sending = request.relay.send(reach.chat, endpoint, rung, request.effort)
    else:
        limit = errand.call.max_tokens
        sending = reach.chat.complete(endpoint, rung.model, request.prompt, limit, request.effort)
    return sending if limit_s == math.inf else _within(limit_s, sending)


async def _within(limit_s: float, sending: Awaitable[Completion]) -> Completion:
    try:
        async with asyncio.timeout(limit_s):
            return await sending
    except TimeoutError:
        raise failures.OutOfTime(f"no answer within the {limit_s:.4g} s allowed") from None


async def _ask_cli(
    reach: Reach, errand: Errand, request: Request, job: Job, watcher: Watcher
) -> Completion:
    (provider, model), place, relay = request.rung, errand.call.place, request.relay
    cli = reach.host.clis[provider]
    request.sees_repo = cli.takes_a_repo(job)
    repo = reach.host.folder_of(place) if place and request.sees_repo else None
    prompt = relay.as_prompt() if relay else request.prompt
    completion = await cli.complete(model, prompt, request.effort, job, repo, watcher)
    request.rung = Rung(provider, completion.model)
    if relay:
        await relay.take_text(request.rung, completion)
    return completion


def _estimate(request: Request, text: str) -> Usage:
    return Usage(
        input_tokens=-(-request.byte_count() // BYTES_PER_TOKEN),
        output_tokens=-(-len(text.encode()) // BYTES_PER_TOKEN),
    )
