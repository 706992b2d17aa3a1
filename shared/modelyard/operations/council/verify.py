"""Have a council review the files of a commit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, StringConstraints, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from modelyard.callers import Caller
from modelyard.catalog.council import MAX_VERIFY_CHARS, TierName, VerifyRules
from modelyard.errors import InvalidRequest
from modelyard.operations.council.convening import AnyCase, convene
from modelyard.operations.local_things import WithRepo
from modelyard.operations.operation import RunOptions
from modelyard.repos.git import repository_at
from modelyard.repos.snapshot import Snapshot, SnapshotOrder, TreePath
from modelyard.runs.model import new_run_id
from modelyard.runs.views import RunRef
from modelyard.text import one_line
from modelyard.validation import brief
from modelyard.workflows.council.clock import Clock
from modelyard.workflows.council.evidence import Evidence, InvalidEvidence, admit
from modelyard.workflows.council.minutes import Minutes
from modelyard.workflows.council.seating import Seating
from modelyard.workflows.council.verify.case import Case
from modelyard.workflows.council.verify.dossier import Scope, compile_dossier
from modelyard.workflows.council.verify.workflow import KIND, hearing_steps, reading_step

if TYPE_CHECKING:
    from modelyard.service import Service

_MAX_EVIDENCE_ITEMS, _MAX_EVIDENCE_CHARS = 20, 250_000


class VerifyRequest(RunOptions, WithRepo):
    snapshot_id: str = Field(description="Commit SHA.")
    target_paths: tuple[TreePath, ...] | None = Field(
        None, max_length=1000, description="Default: changed files."
    )
    tier: Annotated[TierName, AnyCase] = "balanced"
    rubric_focus: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    confidence_threshold: float = Field(0.7, ge=0, le=1)
    evidence: Evidence = ()
    # These two are set by Modelyard's own clients.
    snapshot: SkipJsonSchema[Snapshot | None] = None
    for_gate: SkipJsonSchema[bool] = False

    @field_validator("snapshot_id")
    @classmethod
    def _is_a_sha(cls, typed: str) -> str:
        sha = typed.strip().lower()
        if not (7 <= len(sha) <= 40 and set(sha) <= set("0123456789abcdef")):
            raise ValueError(
                f"{brief(typed)} is not 7 to 40 hex digits; `git rev-parse HEAD` gives a commit's"
            )
        return sha

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if (count := len(self.evidence)) > _MAX_EVIDENCE_ITEMS:
            raise InvalidEvidence(f" has {count} items; the limit is {_MAX_EVIDENCE_ITEMS}")
        if (chars := sum(len(item.content) for item in self.evidence)) > _MAX_EVIDENCE_CHARS:
            raise InvalidEvidence(
                f" has {chars:,} characters; the limit is {_MAX_EVIDENCE_CHARS:,}"
            )
        sent = self.snapshot
        if sent and not (sent.failure or sent.commit.startswith(self.snapshot_id)):
            raise ValueError("snapshot.commit is not the commit that snapshot_id names")
        return self

    @property
    def names_local_things(self) -> bool:
        return self.snapshot is None

    def order(self, max_chars: int) -> SnapshotOrder:
        named = self.target_paths
        return SnapshotOrder(snapshot_id=self.snapshot_id, named=named, max_chars=max_chars)

    def gathered(self) -> Self:
        from modelyard.repos.snapshot_reader import read_snapshot  # pathspec is slow to load

        path = Path(self.repo_path or Path.cwd())
        if not path.exists():
            return self  # it may be on a worker's machine
        with _saying_both_ways():
            root = repository_at(path)
        snapshot = read_snapshot(root, self.order(MAX_VERIFY_CHARS))
        if not snapshot.failure and any(file.text for file in snapshot.files):
            # Where a clone lies is no part of the request: two clones' verifies are twins.
            snapshot = snapshot.model_copy(update={"repo_root": ""})
        return self.model_copy(update={"snapshot": snapshot, "repo_path": None})


async def verify(service: Service, caller: Caller, request: VerifyRequest) -> RunRef:
    council = service.catalog.council
    if request.for_gate and council.coverage_policy == "warn":
        raise InvalidRequest(
            'with coverage_policy = "warn" a change could pass unread, so the gate refuses it; '
            'set "clamp" or "fail" under [council]'
        )
    snapshot = request.snapshot or Snapshot(failure="the commit was never read")
    case = await _case(service, caller, request, snapshot)
    if request.snapshot:
        steps = hearing_steps(case, Minutes(()))
    else:
        with _saying_both_ways():
            if request.repo_path is None:
                raise InvalidRequest("this server cannot read your repository")
            place = await service.place(caller, request.repo_path)
        steps = [reading_step(request.order(case.scope.max_chars), place)]
    paths = request.target_paths or case.dossier.coverage.reviewed
    title = one_line(f"{request.snapshot_id[:12]} {', '.join(paths)}", 80)
    terms = request.terms(caller, KIND, joins_its_twin=True)
    return await convene(service, KIND, title, case, steps, terms)


@contextmanager
def _saying_both_ways() -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(
            f"{error}. Either run `modelyard gate` or `modelyard mcp` where the repository is, "
            "so that its files are sent, or name a repo_path that a worker has registered"
        ) from None


async def _case(
    service: Service, caller: Caller, request: VerifyRequest, snapshot: Snapshot
) -> Case:
    council = service.catalog.council
    tier, multiplier = council.tiers[request.tier], service.settings.council_timeout_multiplier
    seating = Seating(service.catalog, await service.conditions(request.local_only, caller=caller))
    scope = Scope(
        snapshot_id=request.snapshot_id,
        target_paths=request.target_paths,
        rubric_focus=request.rubric_focus,
        confidence_threshold=request.confidence_threshold,
        tier=request.tier,
        max_chars=tier.verify_chars,
        evidence_chars=tier.evidence_chars,
        rules=VerifyRules.model_validate(council.model_dump(exclude={"tiers"})),
    )
    evidence = admit(request.evidence, tier.evidence_chars, may_block=True)
    dossier, prompt = compile_dossier(snapshot, scope, evidence)
    return Case(
        id=new_run_id(),
        panel=seating.panel(request.tier),
        clock=Clock.of(tier, multiplier, request.deadline_s, doubled=True),
        max_tokens=tier.max_tokens,
        evidence=evidence,
        prompt=prompt,
        scope=scope,
        dossier=dossier,
        screener=None if council.screening == "off" else seating.panel("quick").members[0],
        calibration=await service.audit.calibration(),
    )
