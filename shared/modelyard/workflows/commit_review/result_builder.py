"""Build a commit review's result from its council's steps, however far it came."""

from modelyard.base.text import paragraphs
from modelyard.domain.runs import RunError
from modelyard.engine.workflow import RunOutcome
from modelyard.workflows.commit_review.calibration import calibrated
from modelyard.workflows.commit_review.findings import (
    Scores,
    mean_scores,
    read_scores,
    weighted_total,
)
from modelyard.workflows.commit_review.result import (
    EXIT_CODES,
    Diagnostics,
    EvidenceSummary,
    InputMetrics,
    ReviewResult,
    Timing,
    VerdictParse,
)
from modelyard.workflows.commit_review.spec import ReviewSpec
from modelyard.workflows.commit_review.verdict import Decision, decide, retry_hint, undecided
from modelyard.workflows.council.evidence import evidence_warnings, kept_chars
from modelyard.workflows.council.jury import votes_in
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.council.usage import CouncilUsage

_OVERRULED = (
    "The chairman's vote disagrees with its findings. The findings stand, and the confidence is "
    "the share of members who agree with them."
)


class ResultBuilder:
    """Decides the verdict and assembles the result.

    `stopped` is the code of whatever ended the run early, if anything did.
    """

    def __init__(
        self, spec: ReviewSpec, council: CouncilState, age_s: float, stopped: str | None
    ) -> None:
        self._spec = spec
        self._council = council
        self._age_s = age_s
        self._stopped = stopped
        self._refusal = spec.review_input.refusal
        self._chairman = spec.accepted_response(council)
        self._report = spec.read(self._chairman) if self._chairman else None
        self._screening = spec.screening(council)
        self._usage = CouncilUsage.of(council.steps)
        self._decision = self._decide()

    def conclusion(self) -> RunOutcome[ReviewResult]:
        result = self._result()
        if self._refusal:
            result = result.model_copy(update=self._refusal.facts)
        if self._decision.source != "none":
            return RunOutcome("succeeded", result)
        code = result.error or str(result.unclear_reason)
        message = " ".join([result.rationale, *result.notes])
        return RunOutcome("failed", result, RunError(code=code, message=message))

    def _decide(self) -> Decision:
        spec, council, screening = self._spec, self._council, self._screening
        if self._stopped and not self._report:
            if self._stopped == "cancelled":
                return Decision("unclear", explanation="There is no verdict.")
            return undecided(council, overdue=True)
        if self._refusal:
            return Decision("unclear", explanation=self._refusal.message)
        if screening and screening.is_final:
            how = f"Passed by screening alone, without the council: {screening.reason}."
            return Decision("pass", "screening", screening.confidence or 0.0, explanation=how)
        if self._report:
            votes = votes_in(council, spec.prompt)
            threshold = spec.options.confidence_threshold
            return decide(self._report, votes, council, spec.review_input, threshold)
        return undecided(council, overdue=False)

    def _result(self) -> ReviewResult:
        spec, council, decision, report = self._spec, self._council, self._decision, self._report
        findings = report.findings if report else []
        scores = self._scores()
        parse = self._verdict_parse()
        timed_out = decision.unclear_reason == "timeout"
        decided = decision.source != "none"
        whole = bool(report) and council.peer_review and not council.failed_members
        coverage = spec.review_input.coverage.model_copy(
            update={"clamped": decision.unclear_reason == "incomplete_coverage"}
        )
        if not (decided or council.drafts):
            coverage.reviewed = []

        return ReviewResult(
            verification_id=spec.id,
            verdict=decision.verdict,
            exit_code=EXIT_CODES[decision.verdict],
            unclear_reason=decision.unclear_reason,
            error=self._error(),
            confidence=decision.confidence,
            confidence_calibrated=calibrated(
                decision.confidence, spec.calibration if decided else []
            ),
            rationale=self._rationale(),
            notes=self._notes(),
            retry_hint=retry_hint(spec.panel.tier, council) if timed_out else None,
            blocking_issues=[each for each in findings if each.severity == "critical"],
            findings=findings,
            rubric_scores=scores,
            rubric_total=weighted_total(scores, spec.options.rules.rubric),
            snapshot_id=spec.review_input.commit or spec.options.snapshot_id,
            tier=spec.panel.tier,
            chairman=self._chairman.member if self._chairman else None,
            peer_review=council.peer_review,
            failed_models=council.failed_members,
            rankings=council.rankings if council.peer_review else [],
            partial=not (whole or decision.source == "screening"),
            timeout_fired=timed_out,
            completed_stages=self._completed_stages(),
            coverage=coverage,
            expanded_paths=spec.review_input.coverage.reviewed,
            expansion_warnings=spec.review_input.warnings,
            evidence_summary=[
                EvidenceSummary.of(each, report, parse)
                for each in sorted(spec.evidence, key=lambda each: each.request_index)
            ],
            evidence_warnings=evidence_warnings(spec.evidence),
            screening=self._screening,
            timing=Timing(
                elapsed_s=round(self._age_s, 3),
                deadline_s=spec.time_budget.deadline_s,
                stages_s={name: usage.seconds for name, usage in self._usage.by_stage.items()},
            ),
            input_metrics=self._input_metrics(),
            usage=self._usage,
            diagnostics=Diagnostics(
                verdict_source=decision.source,
                findings_source="structured" if report else "none",
                verdict_parse=parse,
                chairman_vote_overruled=decision.overrules_chairman,
            ),
            transcript_location=f"modelyard runs audit {spec.id}",
        )

    def _rationale(self) -> str:
        chairmans = self._report.rationale if self._report else None
        return paragraphs(self._decision.explanation, chairmans)

    def _error(self) -> str | None:
        if self._stopped:
            return self._stopped
        return self._refusal.error if self._refusal else None

    def _notes(self) -> list[str]:
        notes = self._spec.notes(self._council, self._stopped)
        return [*notes, _OVERRULED] if self._decision.overrules_chairman else notes

    def _scores(self) -> Scores:
        if self._decision.source == "screening" and self._screening and self._screening.scores:
            return self._screening.scores
        drafts = self._council.drafts
        return mean_scores([read_scores(each.text, self._spec.prompt) for each in drafts])

    def _verdict_parse(self) -> VerdictParse:
        garbled = any(map(self._spec.fault_in, self._council.chair_calls))
        if self._report:
            return "repaired" if garbled else "ok"
        return "error" if garbled else "absent"

    def _completed_stages(self) -> list[str]:
        done = {
            "screening": self._screening and self._screening.confidence is not None,
            "stage1": self._council.drafts,
            "stage2": self._council.peer_review,
            "stage3": self._report,
        }
        return [name for name, is_done in done.items() if is_done]

    def _input_metrics(self) -> InputMetrics:
        review_input = self._spec.review_input
        total = self._usage.total
        return InputMetrics(
            files=len(review_input.line_counts),
            file_chars=review_input.file_chars,
            evidence_chars=kept_chars(self._spec.evidence),
            prompt_chars=review_input.prompt_chars,
            tier_max_chars=self._spec.options.max_chars,
            input_tokens=total.input_tokens,
            output_tokens=total.output_tokens,
            cost_usd=total.cost_usd,
        )
