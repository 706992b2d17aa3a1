"""From a snapshot to what is put before the council, or to the reason why nothing is."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from modelyard.catalog.council import TierName, VerifyRules
from modelyard.repos.snapshot import Omission, Snapshot
from modelyard.runs.model import Json
from modelyard.workflows.council.evidence import Exhibit
from modelyard.workflows.council.verify.coverage import Coverage, describe_omissions, gaps_in
from modelyard.workflows.council.verify.prompts import MEMBERS_CHARGE, lines_of, work_prompt

NOTHING_TO_REVIEW = "no_reviewable_content"


class Scope(BaseModel):
    """What the caller asked to have verified, and the rules in force at the time."""

    snapshot_id: str
    target_paths: tuple[str, ...] | None
    rubric_focus: str
    confidence_threshold: float
    tier: TierName
    max_chars: int
    evidence_chars: int
    rules: VerifyRules


class Refusal(BaseModel):
    error: str
    message: str
    facts: Json = Field(default_factory=dict)


class Dossier(BaseModel):
    commit: str
    coverage: Coverage
    gaps: list[Omission]
    line_counts: dict[str, int]
    warnings: list[str]
    file_chars: int
    prompt_chars: int
    refusal: Refusal | None = None


def compile_dossier(
    snapshot: Snapshot, scope: Scope, evidence: Sequence[Exhibit]
) -> tuple[Dossier, str]:
    """With the members' prompt, which is empty if there is a refusal."""
    snapshot = snapshot.without_secrets(scope.target_paths)
    prompt = work_prompt(snapshot.files, scope.rubric_focus, evidence)
    dossier = Dossier(
        commit=snapshot.commit,
        coverage=Coverage.of(snapshot, scope.target_paths, scope.rules),
        gaps=gaps_in(snapshot, scope.rules),
        line_counts={file.path: len(lines_of(file)) for file in snapshot.files},
        warnings=list(snapshot.warnings),
        file_chars=sum(len(file.text) for file in snapshot.files) + snapshot.unsent_chars,
        prompt_chars=len(MEMBERS_CHARGE) + len(prompt) + snapshot.unsent_chars,
    )
    dossier.refusal = (
        _unresolved(snapshot, scope)
        or _oversized_evidence(evidence, scope)
        or _unreviewable(snapshot, dossier, scope)
    )
    return dossier, "" if dossier.refusal else prompt


def _unresolved(snapshot: Snapshot, scope: Scope) -> Refusal | None:
    named, message = list(scope.target_paths or ()), snapshot.failure
    absent = {each.path for each in snapshot.omitted if each.reason == "not_found"}
    if not message and named and absent.issuperset(named):
        message = (
            f"commit {scope.snapshot_id} has none of the paths: "
            f"{describe_omissions(list(snapshot.omitted))}; give them from the repository's top"
        )
    facts = {"repo_root": snapshot.repo_root, "unresolved_paths": named}
    return (
        Refusal(error="snapshot_resolution_failed", message=message, facts=facts)
        if message
        else None
    )


def _oversized_evidence(evidence: Sequence[Exhibit], scope: Scope) -> Refusal | None:
    for each in evidence:
        if each.blocks and (chars := len(each.content)) > (budget := scope.evidence_chars):
            where = {"evidence_index": each.request_index, "source": each.source}
            return Refusal(
                error="blocking_evidence_too_large",
                message=f"the blocking evidence from {each.source} has {chars:,} characters, and "
                f"the {scope.tier} tier takes {budget:,}; shorten it, or use a higher tier",
                facts=where | {"chars": chars, "budget": budget},
            )
    return None


def _unreviewable(snapshot: Snapshot, dossier: Dossier, scope: Scope) -> Refusal | None:
    if not dossier.file_chars:
        left_out = describe_omissions(list(snapshot.omitted)) or "none"
        message = f"there is no text to review (files left out: {left_out})"
        return Refusal(error=NOTHING_TO_REVIEW, message=message)
    if snapshot.unsent_chars or dossier.prompt_chars > scope.max_chars:
        return Refusal(
            error="input_too_large",
            message=f"the prompt has {dossier.prompt_chars:,} characters, and the {scope.tier} "
            f"tier takes {scope.max_chars:,}; name fewer files, or use a higher tier",
        )
    if dossier.gaps and scope.rules.coverage_policy == "fail":
        message = (
            f"coverage_policy is fail, and these are left out: {describe_omissions(dossier.gaps)}"
        )
        return Refusal(error="incomplete_coverage", message=message)
    return None
