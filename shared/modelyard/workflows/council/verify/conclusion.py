"""Sum a verification up, however far it came."""

from modelyard.runs.model import RunError
from modelyard.runs.workflow import Conclusion
from modelyard.workflows.council.evidence import evidence_warnings, kept_chars
from modelyard.workflows.council.jury import votes_in
from modelyard.workflows.council.minutes import Minutes
from modelyard.workflows.council.usage import Usage
from modelyard.workflows.council.verify.calibration import calibrated
from modelyard.workflows.council.verify.case import Case
from modelyard.workflows.council.verify.result import (
    EXIT_CODES,
    Diagnostics,
    EvidenceSummary,
    InputMetrics,
    Timing,
    VerdictParse,
    VerifyResult,
)
from modelyard.workflows.council.verify.rubric import (
    Scores,
    mean_scores,
    read_scores,
    weighted_total,
)
from modelyard.workflows.council.verify.verdicts import Decision, decide, retry_hint, undecided

_OVERRULED = (
    "The chairman's vote disagrees with its findings. The findings stand, and the confidence is "
    "the share of members who agree with them."
)


class SummingUp:
    def __init__(self, case: Case, minutes: Minutes, age_s: float, stopped: str | None) -> None:
        self._case, self._minutes, self._age_s, self._stopped = case, minutes, age_s, stopped
        self._refusal = case.dossier.refusal
        self._chairman = case.presiding(minutes)
        self._report = case.read(self._chairman) if self._chairman else None
        self._screening = case.screening(minutes)
        self._usage = Usage.of(minutes.steps)
        self._decision = self._decide()

    def conclusion(self) -> Conclusion:
        result = self._result()
        facts = self._refusal.facts if self._refusal else {}
        data = result.model_dump(mode="json") | facts
        if self._decision.source != "none":
            return Conclusion("succeeded", data)
        code = result.error or str(result.unclear_reason)
        message = " ".join([result.rationale, *result.notes])
        return Conclusion("failed", data, RunError(code=code, message=message))

    def _decide(self) -> Decision:
        case, minutes, screening = self._case, self._minutes, self._screening
        if self._stopped and not self._report:
            if self._stopped == "cancelled":
                return Decision("unclear", explanation="There is no verdict.")
            return undecided(minutes, overdue=True)
        if self._refusal:
            return Decision("unclear", explanation=self._refusal.message)
        if screening and screening.settles_it:
            how = f"Passed by screening alone, without the council: {screening.reason}."
            return Decision("pass", "screening", screening.confidence or 0.0, explanation=how)
        if self._report:
            votes, threshold = votes_in(minutes, case.prompt), case.scope.confidence_threshold
            return decide(self._report, votes, minutes, case.dossier, threshold)
        return undecided(minutes, overdue=False)

    def _result(self) -> VerifyResult:
        case, minutes, decision, report = self._case, self._minutes, self._decision, self._report
        findings = report.findings if report else []
        scores, parse = self._scores(), self._verdict_parse()
        timed_out = decision.unclear_reason == "timeout"
        decided = decision.source != "none"
        whole = bool(report) and minutes.peer_review and not minutes.absences
        coverage = case.dossier.coverage.model_copy(
            update={"clamped": decision.unclear_reason == "incomplete_coverage"}
        )
        if not (decided or minutes.drafts):
            coverage.reviewed = []
        return VerifyResult(
            verification_id=case.id,
            verdict=decision.verdict,
            exit_code=EXIT_CODES[decision.verdict],
            unclear_reason=decision.unclear_reason,
            error=self._error(),
            confidence=decision.confidence,
            confidence_calibrated=calibrated(
                decision.confidence, case.calibration if decided else []
            ),
            rationale=self._rationale(),
            notes=self._notes(),
            retry_hint=retry_hint(case.panel.tier, minutes) if timed_out else None,
            blocking_issues=[each for each in findings if each.severity == "critical"],
            findings=findings,
            rubric_scores=scores,
            rubric_total=weighted_total(scores, case.scope.rules.rubric),
            snapshot_id=case.dossier.commit or case.scope.snapshot_id,
            tier=case.panel.tier,
            chairman=self._chairman.member if self._chairman else None,
            peer_review=minutes.peer_review,
            failed_models=minutes.absences,
            rankings=minutes.standings if minutes.peer_review else [],
            partial=not (whole or decision.source == "screening"),
            timeout_fired=timed_out,
            completed_stages=self._completed_stages(),
            coverage=coverage,
            expanded_paths=case.dossier.coverage.reviewed,
            expansion_warnings=case.dossier.warnings,
            evidence_summary=[
                EvidenceSummary.of(each, report, parse)
                for each in sorted(case.evidence, key=lambda each: each.request_index)
            ],
            evidence_warnings=evidence_warnings(case.evidence),
            screening=self._screening,
            timing=Timing(
                elapsed_s=round(self._age_s, 3),
                deadline_s=case.clock.deadline_s,
                stages_s={name: tally.seconds for name, tally in self._usage.by_stage.items()},
            ),
            input_metrics=self._input_metrics(),
            usage=self._usage,
            diagnostics=Diagnostics(
                verdict_source=decision.source,
                findings_source="structured" if report else "none",
                verdict_parse=parse,
                chairman_vote_overruled=decision.overrules_chairman,
            ),
            transcript_location=f"modelyard runs audit {case.id}",
        )

    def _rationale(self) -> str:
        chairmans = self._report.rationale if self._report else None
        return "\n\n".join(filter(None, [self._decision.explanation, chairmans]))

    def _error(self) -> str | None:
        if self._stopped:
            return self._stopped
        return self._refusal.error if self._refusal else None

    def _notes(self) -> list[str]:
        notes = self._case.notes(self._minutes, self._stopped)
        return [*notes, _OVERRULED] if self._decision.overrules_chairman else notes

    def _scores(self) -> Scores:
        if self._decision.source == "screening" and self._screening and self._screening.scores:
            return self._screening.scores
        drafts = self._minutes.drafts
        return mean_scores([read_scores(each.text, self._case.prompt) for each in drafts])

    def _verdict_parse(self) -> VerdictParse:
        garbled = any(map(self._case.fault_in, self._minutes.chair_calls))
        if self._report:
            return "repaired" if garbled else "ok"
        return "error" if garbled else "absent"

    def _completed_stages(self) -> list[str]:
        done = {
            "screening": self._screening and self._screening.confidence is not None,
            "stage1": self._minutes.drafts,
            "stage2": self._minutes.peer_review,
            "stage3": self._report,
        }
        return [name for name, is_done in done.items() if is_done]

    def _input_metrics(self) -> InputMetrics:
        dossier, total = self._case.dossier, self._usage.total
        return InputMetrics(
            files=len(dossier.line_counts),
            file_chars=dossier.file_chars,
            evidence_chars=kept_chars(self._case.evidence),
            prompt_chars=dossier.prompt_chars,
            tier_max_chars=self._case.scope.max_chars,
            input_tokens=total.input_tokens,
            output_tokens=total.output_tokens,
            cost_usd=total.cost_usd,
        )
