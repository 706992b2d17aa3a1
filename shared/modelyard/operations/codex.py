"""Start a Codex job in a repository."""

from typing import Annotated, Literal

from pydantic import Field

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
from modelyard.operations.local_inputs import InRepo
from modelyard.workflows import codex
lazy from modelyard.app.build import Service

_REVIEW_S = 180
_RESCUES_SEARCHED = 200

Revision = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./@~^+-]{0,255}$")]


class _JobRequest(InRepo, RunOptions):
    timeout_ms: TimeoutMs | None = None


class ReviewRequest(_JobRequest):
    base: Revision | None = Field(None, description="Review the branch against this.")
    scope: ReviewScope = "auto"


class AdversarialReviewRequest(ReviewRequest):
    focus: str = ""


class RescueRequest(_JobRequest):
    prompt: Text
    write: bool = Field(False, description="Let Codex edit the working tree.")
    resume: bool = Field(False, description="Go on with this repository's last thread.")
    fresh: bool = False
    model: ModelName | None = None
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    background: bool = True


async def review(service: Service, caller: Caller, request: ReviewRequest) -> RunRef:
    job = AgentOptions(review=DiffReview(base=request.base, scope=request.scope, own_reviewer=True))
    location = await _locate(service, caller, request)
    return await _start(
        service, caller, request, codex.REVIEW_KIND, location, job, "Review the change."
    )


async def adversarial_review(
    service: Service, caller: Caller, request: AdversarialReviewRequest
) -> RunRef:
    job = AgentOptions(
        review=DiffReview(base=request.base, scope=request.scope),
        output_schema=codex.AdversarialReview.model_json_schema(),
    )
    location, text = (
        await _locate(service, caller, request),
        codex.adversarial_prompt(request.focus),
    )
    return await _start(service, caller, request, codex.ADVERSARIAL_KIND, location, job, text)


async def rescue(service: Service, caller: Caller, request: RescueRequest) -> RunRef:
    if request.resume and request.fresh:
        raise InvalidRequest("resume and fresh contradict each other; drop one")
    if earlier := await service.engine.earlier_submission(
        request.submit_options(caller, codex.RESCUE_KIND)
    ):
        return RunRef(id=earlier)
    location = (await _locate(service, caller, request)).model_copy(
        update={"pinned": request.write}
    )
    thread = await _last_thread(service, caller, location) if request.resume else None
    job = AgentOptions(writes=request.write, effort=request.effort, thread=thread)
    return await _start(
        service, caller, request, codex.RESCUE_KIND, location, job, request.prompt, request.model
    )


async def _locate(service: Service, caller: Caller, request: _JobRequest) -> RepoLocation:
    if request.local_only:
        raise InvalidRequest("Codex sends code to a hosted model, which local_only forbids")
    return await service.location(caller, request.repo, CODEX)


async def _start(
    service: Service,
    caller: Caller,
    request: _JobRequest,
    kind: str,
    location: RepoLocation,
    job: AgentOptions,
    text: str,
    model: str | None = None,
) -> RunRef:
    usual_s = _REVIEW_S if job.review and not request.background else None
    asked_s = request.timeout_ms and request.timeout_ms / 1000
    job.timeout_s = asked_s or usual_s or service.catalog.timeouts.cli_job_s
    chain = resolve(service.catalog, f"{CODEX}:{model or ''}")[:1]
    call = Call(
        model=CODEX, chain=chain, text=text, max_tokens=0, location=location, agent_options=job
    )
    run = codex.codex_spec(kind, location.repo if job.review else text, call, location)
    return RunRef(id=await service.engine.submit(run, request.submit_options(caller, kind)))


async def _last_thread(service: Service, caller: Caller, location: RepoLocation) -> AgentThread:
    rescues = [
        (run, input["thread"])
        for run, input in await service.engine.with_inputs(
            caller.name, [codex.RESCUE_KIND], "", _RESCUES_SEARCHED
        )
        if (input["location"]["host"], input["location"]["repo"]) == (location.host, location.repo)
    ]
    if busy := [run.id for run, _ in rescues if run.status in ACTIVE]:
        raise Conflict(
            f"job {busy[0]} is still working in {location.repo}; wait for it, or cancel it"
        )
    for run, resumed in rescues:
        (step,) = (await service.engine.view(run.id, caller.name)).steps
        if attempts := [attempt for attempt in step.attempts if attempt.thread]:
            before = AgentThread.model_validate(resumed or {"id": attempts[-1].thread})
            counted = [each for each in attempts if each.thread == before.id and not each.estimated]
            return AgentThread(
                id=before.id,
                input_tokens=before.input_tokens + sum(each.input_tokens for each in counted),
                output_tokens=before.output_tokens + sum(each.output_tokens for each in counted),
            )
    raise InvalidRequest(f"you have no Codex thread in {location.repo} to resume; drop resume")
