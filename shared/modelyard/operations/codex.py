"""Start a Codex job in a repository."""

from typing import Annotated, Literal

from pydantic import Field

from modelyard.accounting.usage import UsageTotals
from modelyard.base.errors import Conflict, InvalidRequest
from modelyard.base.validation import ModelName, Text
from modelyard.catalog.chains import resolve
from modelyard.domain.callers import Caller
from modelyard.domain.calls import Call
from modelyard.domain.repos import AgentOptions, AgentThread, DiffReview, RepoLocation, ReviewScope
from modelyard.domain.rungs import CODEX
from modelyard.domain.runs import ACTIVE
from modelyard.domain.views import RunRef
from modelyard.operations.base import RunOptions, TimeoutMs
from modelyard.operations.context import SubmitContext
from modelyard.operations.local_inputs import InRepo
from modelyard.workflows import codex

_REVIEW_S = 180
_RESCUES_SEARCHED = 200

Revision = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./@~^+-]{0,255}$")]
CodexEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
# Every result is structured, so this changes nothing. Callers used to Codex's tools send it.
JsonFlag = Annotated[bool, Field(alias="json")]


class _JobRequest(InRepo, RunOptions):
    timeout_ms: TimeoutMs | None = None
    as_json: JsonFlag = False


class ReviewRequest(_JobRequest):
    """Asks Codex to review a repository's uncommitted changes, or its branch."""

    base: Revision | None = Field(None, description="Review the branch against this.")
    scope: ReviewScope = "auto"
    model: ModelName | None = None
    effort: CodexEffort | None = None


class AdversarialReviewRequest(ReviewRequest):
    """Asks Codex to attack a change's design, with an optional focus."""

    focus: str = ""


class RescueRequest(_JobRequest):
    """Hands Codex a problem in a repository, in a new thread or the last one."""

    prompt: Text
    write: bool = Field(default=False, description="Let Codex edit the working tree.")
    resume: bool = Field(default=False, description="Go on with this repository's last thread.")
    fresh: bool = False
    model: ModelName | None = None
    effort: CodexEffort | None = None
    background: bool = True


async def review(context: SubmitContext, caller: Caller, request: ReviewRequest) -> RunRef:
    options = AgentOptions(
        review=DiffReview(base=request.base, scope=request.scope, own_reviewer=True)
    )
    location = await _locate(context, caller, request)
    return await _start(
        context, caller, request, codex.REVIEW_KIND, location, options, "Review the change."
    )


async def adversarial_review(
    context: SubmitContext, caller: Caller, request: AdversarialReviewRequest
) -> RunRef:
    options = AgentOptions(
        review=DiffReview(base=request.base, scope=request.scope),
        output_schema=codex.AdversarialReview.model_json_schema(),
    )
    location = await _locate(context, caller, request)
    text = codex.adversarial_prompt(request.focus)
    return await _start(context, caller, request, codex.ADVERSARIAL_KIND, location, options, text)


async def rescue(context: SubmitContext, caller: Caller, request: RescueRequest) -> RunRef:
    if request.resume and request.fresh:
        raise InvalidRequest("resume and fresh contradict each other; drop one")
    if earlier := await context.engine.earlier_submission(
        request.submit_options(caller, codex.RESCUE_KIND)
    ):
        return RunRef(id=earlier)
    location = await _locate(context, caller, request)
    location = location.model_copy(update={"pinned": request.write})
    thread = await _last_thread(context, caller, location) if request.resume else None
    options = AgentOptions(writes=request.write, thread=thread)
    return await _start(
        context, caller, request, codex.RESCUE_KIND, location, options, request.prompt
    )


async def _locate(context: SubmitContext, caller: Caller, request: _JobRequest) -> RepoLocation:
    if request.local_only:
        raise InvalidRequest("Codex sends code to a hosted model, which local_only forbids")
    return await context.repos.locate(caller.name, request.repo, CODEX)


async def _start(
    context: SubmitContext,
    caller: Caller,
    request: ReviewRequest | RescueRequest,
    kind: str,
    location: RepoLocation,
    options: AgentOptions,
    text: str,
) -> RunRef:
    options.effort = request.effort
    usual_s = _REVIEW_S if options.review and not request.background else None
    asked_s = request.timeout_ms and request.timeout_ms / 1000
    options.timeout_s = asked_s or usual_s or context.catalog.timeouts.cli_job_s
    chain = resolve(context.catalog, f"{CODEX}:{request.model or ''}")[:1]
    call = Call(
        model=CODEX, chain=chain, text=text, max_tokens=0, location=location, agent_options=options
    )
    run = codex.codex_spec(kind, location.repo if options.review else text, call, location)
    return RunRef(id=await context.engine.submit(run, request.submit_options(caller, kind)))


async def _last_thread(
    context: SubmitContext, caller: Caller, location: RepoLocation
) -> AgentThread:
    """The caller's latest rescue thread in a repository, with the tokens that it has used."""
    newest = await context.runs.with_inputs(
        caller.name, [codex.RESCUE_KIND], codex.CodexInput, limit=_RESCUES_SEARCHED
    )
    rescues = [
        (run, started.thread)
        for run, started in newest
        if (started.location.host, started.location.repo) == (location.host, location.repo)
    ]
    if busy := [run.id for run, _ in rescues if run.status in ACTIVE]:
        raise Conflict(
            f"job {busy[0]} is still working in {location.repo}; wait for it, or cancel it"
        )

    for run, resumed in rescues:
        (step,) = (await context.runs.view(run.id, caller.name)).steps
        if attempts := [attempt for attempt in step.attempts if attempt.thread]:
            before = resumed or AgentThread(id=str(attempts[-1].thread))
            used = UsageTotals.of(
                [each for each in attempts if each.thread == before.id and not each.estimated]
            )
            return AgentThread(
                id=before.id,
                input_tokens=before.input_tokens + used.input_tokens,
                output_tokens=before.output_tokens + used.output_tokens,
            )
    raise InvalidRequest(f"you have no Codex thread in {location.repo} to resume; drop resume")
