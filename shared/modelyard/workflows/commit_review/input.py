"""Turn a snapshot into a commit review's input: its prompt, its coverage and any refusal."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, Field

from modelyard.base.validation import Json
from modelyard.catalog.council import CoveragePolicy, TierName, VerifyRules
from modelyard.domain.snapshots import Omission, Snapshot
from modelyard.workflows.commit_review.prompts import MEMBER_INSTRUCTIONS, lines_of, work_prompt
from modelyard.workflows.council.evidence import SelectedEvidence

_CUT_FOR_SIZE = ("too_large", "over_file_limit")

NOTHING_TO_REVIEW = "no_reviewable_content"


class Coverage(BaseModel):
    """Which files were asked for, which were reviewed, and which were left out."""

    requested: tuple[str, ...] | None
    reviewed: list[str]
    omitted: list[Omission]
    explicit_omitted: bool
    truncated: bool
    policy: CoveragePolicy
    # Whether the omissions turned a pass into "unclear".
    clamped: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot, named: tuple[str, ...] | None, rules: VerifyRules) -> Self:
        return cls(
            requested=named,
            reviewed=[file.path for file in snapshot.files],
            omitted=list(snapshot.omitted),
            explicit_omitted=any(each.origin == "explicit" for each in snapshot.omitted),
            truncated=any(each.reason in _CUT_FOR_SIZE for each in snapshot.omitted),
            policy=rules.coverage_policy,
        )


def gaps_in(snapshot: Snapshot, rules: VerifyRules) -> list[Omission]:
    """The omissions that stand in the way of a pass. Those for size do under every policy."""
    if rules.coverage_policy == "warn":
        return [each for each in snapshot.omitted if each.reason in _CUT_FOR_SIZE]
    return [
        each
        for each in snapshot.omitted
        if each.origin == "explicit" or each.reason not in rules.coverage_ack_reasons
    ]


def describe_omissions(omissions: list[Omission]) -> str:
    named = ", ".join(f"{each.path} ({each.reason})" for each in omissions[:5])
    return named + (f" and {len(omissions) - 5} more" if len(omissions) > 5 else "")


class ReviewOptions(BaseModel):
    """What the caller asked to have reviewed, and the rules in force at the time."""

    snapshot_id: str
    target_paths: tuple[str, ...] | None
    rubric_focus: str
    confidence_threshold: float
    tier: TierName
    max_chars: int
    evidence_chars: int
    rules: VerifyRules


class Refusal(BaseModel):
    """Why a commit cannot be reviewed. Its `facts` become extra fields of the result."""

    error: str
    message: str
    facts: Json = Field(default_factory=dict)


class ReviewInput(BaseModel):
    """What is known of the files under review, apart from their text."""

    commit: str
    coverage: Coverage
    gaps: list[Omission]
    line_counts: dict[str, int]
    warnings: list[str]
    file_chars: int
    prompt_chars: int
    refusal: Refusal | None = None


def build_review_input(
    snapshot: Snapshot, options: ReviewOptions, evidence: Sequence[SelectedEvidence]
) -> tuple[ReviewInput, str]:
    """The review's input and the members' prompt, which is empty if the review is refused."""
    snapshot = snapshot.without_secrets(options.target_paths)
    prompt = work_prompt(snapshot.files, options.rubric_focus, evidence)
    review_input = ReviewInput(
        commit=snapshot.commit,
        coverage=Coverage.of(snapshot, options.target_paths, options.rules),
        gaps=gaps_in(snapshot, options.rules),
        line_counts={file.path: len(lines_of(file)) for file in snapshot.files},
        warnings=list(snapshot.warnings),
        file_chars=sum(len(file.text) for file in snapshot.files) + snapshot.unsent_chars,
        prompt_chars=len(MEMBER_INSTRUCTIONS) + len(prompt) + snapshot.unsent_chars,
    )
    review_input.refusal = (
        _unresolved(snapshot, options)
        or _oversized_evidence(evidence, options)
        or _unreviewable(snapshot, review_input, options)
    )
    return review_input, "" if review_input.refusal else prompt


def _unresolved(snapshot: Snapshot, options: ReviewOptions) -> Refusal | None:
    named = list(options.target_paths or ())
    message = snapshot.failure
    absent = {each.path for each in snapshot.omitted if each.reason == "not_found"}
    if not message and named and absent.issuperset(named):
        message = (
            f"commit {options.snapshot_id} has none of the paths: "
            f"{describe_omissions(list(snapshot.omitted))}; give them from the repository's top"
        )
    if not message:
        return None
    facts = {"repo_root": snapshot.repo_root, "unresolved_paths": named}
    return Refusal(error="snapshot_resolution_failed", message=message, facts=facts)


def _oversized_evidence(
    evidence: Sequence[SelectedEvidence], options: ReviewOptions
) -> Refusal | None:
    for each in evidence:
        if each.blocks and (chars := len(each.content)) > (budget := options.evidence_chars):
            where = {"evidence_index": each.request_index, "source": each.source}
            return Refusal(
                error="blocking_evidence_too_large",
                message=f"the blocking evidence from {each.source} has {chars:,} characters, and "
                f"the {options.tier} tier takes {budget:,}; shorten it, or use a higher tier",
                facts=where | {"chars": chars, "budget": budget},
            )
    return None


def _unreviewable(
    snapshot: Snapshot, review_input: ReviewInput, options: ReviewOptions
) -> Refusal | None:
    if not review_input.file_chars:
        left_out = describe_omissions(list(snapshot.omitted)) or "none"
        message = f"there is no text to review (files left out: {left_out})"
        return Refusal(error=NOTHING_TO_REVIEW, message=message)
    if snapshot.unsent_chars or review_input.prompt_chars > options.max_chars:
        return Refusal(
            error="input_too_large",
            message=f"the prompt has {review_input.prompt_chars:,} characters, and the "
            f"{options.tier} tier takes {options.max_chars:,}; "
            "name fewer files, or use a higher tier",
        )
    if review_input.gaps and options.rules.coverage_policy == "fail":
        left_out = describe_omissions(review_input.gaps)
        message = f"coverage_policy is fail, and these are left out: {left_out}"
        return Refusal(error="incomplete_coverage", message=message)
    return None
