"""The verdict, computed from the findings and from how much of the council stands behind them."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from modelyard.catalog.council import TierName
from modelyard.workflows.commit_review.findings import ChairmanReport
from modelyard.workflows.commit_review.input import ReviewInput, describe_omissions
from modelyard.workflows.council.jury import Votes
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.json_replies import Vote

Verdict = Literal["pass", "fail", "unclear"]
UnclearReason = Literal["infra_failure", "low_confidence", "timeout", "incomplete_coverage"]
Source = Literal["findings", "screening", "none"]

_NEXT_TIER: frozendict[TierName, TierName] = frozendict(
    {
        "quick": "balanced",
        "balanced": "high",
        "high": "reasoning",
    }
)


class RetryHint(BaseModel):
    """Advice on what to change after a review has run out of time."""

    action: Literal["escalate_tier", "reduce_scope"]
    suggested_tier: TierName | None
    reason: Literal["synthesis_starved", "deadline_exhausted"]
    message: str


@dataclass(frozen=True)
class Decision:
    """A verdict, with its source, its confidence and, if it is unclear, the reason."""

    verdict: Verdict
    source: Source = "none"
    confidence: float = 0.0
    unclear_reason: UnclearReason | None = None
    # Why the verdict is not simply the chairman's.
    explanation: str | None = None
    overrules_chairman: bool = False

    def unclear(self, reason: UnclearReason, explanation: str) -> Decision:
        return replace(self, verdict="unclear", unclear_reason=reason, explanation=explanation)


def undecided(council: CouncilState, *, overdue: bool) -> Decision:
    """The decision when no chairman has reported. `overdue` means the engine stopped the run."""
    last_calls = council.chair_calls[-1:] if council.drafts else council.draft_calls
    if overdue or not last_calls or any(each.status == "timeout" for each in last_calls):
        advice = "Time ran out before a chairman concluded; any scores are advisory."
        return Decision("unclear").unclear("timeout", advice)
    cause = "No chairman gave readable findings" if council.drafts else "No member answered"
    advice = f"{cause}; check billing, keys and budgets, then try again."
    return Decision("unclear").unclear("infra_failure", advice)


def decide(
    report: ChairmanReport,
    votes: Votes,
    council: CouncilState,
    review_input: ReviewInput,
    threshold: float,
) -> Decision:
    """Fail on a critical finding. A pass also needs peer review, coverage and confidence."""
    decision = _from_findings(report, votes)
    if decision.verdict == "fail":
        return decision
    if not council.peer_review:
        return decision.unclear(_why_unreviewed(council), "A pass needs peer review; none ran.")
    if review_input.gaps:
        gaps = describe_omissions(review_input.gaps)
        return decision.unclear("incomplete_coverage", f"A pass cannot leave out {gaps}.")
    if decision.confidence < threshold:
        return decision.unclear(
            "low_confidence",
            f"Nothing blocks, but a confidence of {decision.confidence:g} is under the threshold "
            f"of {threshold:g}; you may accept it and read the audit.",
        )
    return decision


def retry_hint(tier: TierName, council: CouncilState) -> RetryHint:
    if higher := _NEXT_TIER.get(tier):
        message = f"Try again at the {higher} tier, which has more time."
    else:
        message = "No tier has more time; verify fewer files at once."
    return RetryHint(
        action="escalate_tier" if higher else "reduce_scope",
        suggested_tier=higher,
        reason="synthesis_starved" if council.peer_review else "deadline_exhausted",
        message=message,
    )


def _from_findings(report: ChairmanReport, votes: Votes) -> Decision:
    fails = any(finding.severity == "critical" for finding in report.findings)
    implied: Vote = "rejected" if fails else "approved"
    overrules = report.vote not in (None, implied)
    confidence = report.confidence
    if overrules or confidence is None:
        confidence = round(list(votes.values()).count(implied) / max(len(votes), 1), 3)
    verdict: Verdict = "fail" if fails else "pass"
    return Decision(verdict, "findings", confidence, overrules_chairman=overrules)


def _why_unreviewed(council: CouncilState) -> UnclearReason:
    failures = {each.status for each in (*council.draft_calls, *council.review_calls)} - {"ok"}
    if "timeout" in failures:
        return "timeout"
    return "infra_failure" if failures else "low_confidence"
