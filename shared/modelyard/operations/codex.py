"""Start a Codex job in a repository."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from modelyard.callers import Caller
from modelyard.catalog.chains import resolve
from modelyard.catalog.schema import CODEX
from modelyard.errors import Conflict, InvalidRequest
from modelyard.gateway.calls import Call
from modelyard.operations.local_things import InRepo
from modelyard.operations.operation import RunOptions, TimeoutMs
from modelyard.repos.jobs import Job, Place, Review, ReviewScope, Thread
from modelyard.runs.model import MOVING
from modelyard.runs.views import RunRef
from modelyard.validation import ModelName, Text
from modelyard.workflows import codex

if TYPE_CHECKING:
    from modelyard.service import Service

_REVIEW_S = 180
_RESCUES_SEARCHED = 200

Revision = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./@~^+-]{0,255}$")]


class _JobRequest(InRepo, RunOptions):
    timeout_ms: TimeoutMs | None = None


class ReviewRequest(_JobRequest):
    base: Revision | None = Field(None, description="Review the branch against this.")
    scope: ReviewScope = "auto"


class ChallengeRequest(ReviewRequest):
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
    job = Job(review=Review(base=request.base, scope=request.scope, own_reviewer=True))
    place = await _place(service, caller, request)
    return await _start(service, caller, request, codex.REVIEW, place, job, "Review the change.")


async def challenge(service: Service, caller: Caller, request: ChallengeRequest) -> RunRef:
    job = Job(
        review=Review(base=request.base, scope=request.scope),
        output_schema=codex.Challenge.model_json_schema(),
    )
    place, text = await _place(service, caller, request), codex.challenge_prompt(request.focus)
    return await _start(service, caller, request, codex.CHALLENGE, place, job, text)


async def rescue(service: Service, caller: Caller, request: RescueRequest) -> RunRef:
    if request.resume and request.fresh:
        raise InvalidRequest("resume and fresh contradict each other; drop one")
    if earlier := await service.engine.earlier_submission(request.terms(caller, codex.RESCUE)):
        return RunRef(id=earlier)
    place = (await _place(service, caller, request)).model_copy(update={"waits": request.write})
    thread = await _last_thread(service, caller, place) if request.resume else None
    job = Job(writes=request.write, effort=request.effort, thread=thread)
    return await _start(
        service, caller, request, codex.RESCUE, place, job, request.prompt, request.model
    )


async def _place(service: Service, caller: Caller, request: _JobRequest) -> Place:
    if request.local_only:
        raise InvalidRequest("Codex sends code to a hosted model, which local_only forbids")
    return await service.place(caller, request.repo, CODEX)


async def _start(
    service: Service,
    caller: Caller,
    request: _JobRequest,
    kind: str,
    place: Place,
    job: Job,
    text: str,
    model: str | None = None,
) -> RunRef:
    usual_s = _REVIEW_S if job.review and not request.background else None
    asked_s = request.timeout_ms and request.timeout_ms / 1000
    job.timeout_s = asked_s or usual_s or service.catalog.timeouts.cli_job_s
    chain = resolve(service.catalog, f"{CODEX}:{model or ''}")[:1]
    call = Call(model=CODEX, chain=chain, text=text, max_tokens=0, place=place, job=job)
    run = codex.blueprint(kind, place.repo if job.review else text, call, place)
    return RunRef(id=await service.engine.submit(run, request.terms(caller, kind)))


async def _last_thread(service: Service, caller: Caller, place: Place) -> Thread:
    rescues = [
        (run, input["thread"])
        for run, input in await service.engine.with_inputs(
            caller.name, [codex.RESCUE], "", _RESCUES_SEARCHED
        )
        if (input["place"]["host"], input["place"]["repo"]) == (place.host, place.repo)
    ]
    if busy := [run.id for run, _ in rescues if run.status in MOVING]:
        raise Conflict(f"job {busy[0]} is still working in {place.repo}; wait for it, or cancel it")
    for run, resumed in rescues:
        (step,) = (await service.engine.view(run.id, caller.name)).steps
        if made := [attempt for attempt in step.attempts if attempt.thread]:
            before = Thread.model_validate(resumed or {"id": made[-1].thread})
            counted = [each for each in made if each.thread == before.id and not each.estimated]
            return Thread(
                id=before.id,
                input_tokens=before.input_tokens + sum(each.input_tokens for each in counted),
                output_tokens=before.output_tokens + sum(each.output_tokens for each in counted),
            )
    raise InvalidRequest(f"you have no Codex thread in {place.repo} to resume; drop resume")
