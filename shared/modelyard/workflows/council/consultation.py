"""A council that answers a question, or rules on it as a jury."""

from collections.abc import Sequence
from typing import Literal

from modelyard.errors import BudgetExceeded
from modelyard.runs.model import Json, RunError, SettledStep
from modelyard.runs.workflow import Conclusion
from modelyard.workflows.council import jury
from modelyard.workflows.council.answers import CouncilAnswer, CouncilStatus, Details, Said
from modelyard.workflows.council.clock import Stage
from modelyard.workflows.council.deliberation import Deliberation
from modelyard.workflows.council.dissent import find_dissent, why_none
from modelyard.workflows.council.evidence import evidence_warnings, kept_chars
from modelyard.workflows.council.minutes import Minutes
from modelyard.workflows.council.sitting import Sitting
from modelyard.workflows.council.speeches import Speech
from modelyard.workflows.council.usage import Usage

KIND = "council"
INCOMPLETE = "council_incomplete"

VerdictType = Literal["synthesis", "binary", "tie_breaker"]
OnPartial = Literal["synthesise", "error", "return_raw"]

_SYNTHESISE = """\
Write the best answer to the request: keep what is sound, correct what is not, and say where \
real doubt remains. Give the answer itself, not an account of the council."""


class Question(Sitting):
    replaces_unreadable_chairman = True

    verdict_type: VerdictType
    on_partial: OnPartial
    include_details: bool
    include_dissent: bool
    downgraded_evidence: bool

    def limit_s(self, stage: Stage, age_s: float) -> float:
        return self.clock.for_consult(stage, age_s)

    def charge(self, minutes: Minutes) -> str:
        if self._is_jury:
            return jury.charge(self._tie_breaker, self._votes(minutes), minutes)
        return _SYNTHESISE

    def read(self, chairman: Speech) -> jury.Ruling | None:
        return jury.read_ruling(chairman.text, self.prompt) if self._is_jury else None

    def answer(self, minutes: Minutes, stopped: str | None) -> CouncilAnswer:
        chairman = self.presiding(minutes)
        status = CouncilStatus.of(minutes, self.panel.tier, chaired=chairman is not None)
        speaker = chairman or next(iter(minutes.ranked_drafts), None)
        if raw := status.status == "partial" and self.on_partial == "return_raw":
            status.synthesis_type, status.peer_review = "none", False
            chairman = speaker = None
        ruling, votes = self.read(chairman) if chairman else None, self._votes(minutes)
        dissent = find_dissent(minutes, votes, ruling.verdict if ruling else None)
        notes, verdict = self.notes(minutes, stopped), None
        text, author = (speaker.text, speaker.member) if speaker else (None, None)
        if ruling:
            leading = str(dissent[0]) if dissent and self.include_dissent else None
            verdict = jury.verdict_of(ruling, self._tie_breaker, votes, minutes, leading)
            if verdict.deadlocked:
                notes.append("The members' votes were evenly split; the chairman broke the tie.")
        elif speaker and self._is_jury:
            notes.append("No verdict was reached; this is one member's opinion.")
        return CouncilAnswer(
            **dict(status),
            title=status.heading(author),
            notes=notes,
            answer=ruling.rationale if ruling else text,
            answered_by=author,
            raw_drafts={each.member: each.text for each in minutes.drafts} if raw else {},
            evidence_notes=self._evidence_notes(),
            verdict=verdict,
            dissent=dissent if self.include_dissent else None,
            dissent_note=why_none(minutes) if self.include_dissent and not dissent else None,
            rankings=minutes.standings if minutes.peer_review else [],
            usage=Usage.of(minutes.steps),
            details=_details(minutes) if self.include_details else None,
        )

    @property
    def _is_jury(self) -> bool:
        return self.verdict_type != "synthesis"

    @property
    def _tie_breaker(self) -> bool:
        return self.verdict_type == "tie_breaker"

    def _votes(self, minutes: Minutes) -> jury.Votes:
        return jury.votes_in(minutes, self.prompt) if self._is_jury else {}

    def _evidence_notes(self) -> list[str]:
        if not self.evidence:
            return []
        kept, chars = sum(each.kept for each in self.evidence), kept_chars(self.evidence)
        notes = [f"Evidence: {kept}/{len(self.evidence)} items kept, {chars:,} chars."]
        if self.downgraded_evidence:
            notes.append("Blocking evidence was downgraded to informational; use verify for that.")
        return notes + evidence_warnings(self.evidence)


class Consultation(Deliberation[Question]):
    def sitting(self, input: Json, steps: Sequence[SettledStep]) -> Question:
        return Question.model_validate(input)

    def conclude(
        self, sitting: Question, minutes: Minutes, age_s: float, stopped: str | None
    ) -> Conclusion:
        answer = sitting.answer(minutes, stopped)
        result, warning = answer.model_dump(mode="json"), " ".join(answer.notes)
        if answer.status != "complete" and sitting.on_partial == "error":
            kept = {*CouncilStatus.model_fields, "rankings", "usage"}
            hint = (
                f"Try again, or pass on_partial=synthesise. get_run with run_id={sitting.id} and a "
                "step such as draft-1 has what was paid for."
            )
            facts = {key: value for key, value in result.items() if key in kept}
            result = {"error": INCOMPLETE, **facts, "warning": warning, "hint": hint}
        elif answer.status != "failed":
            return Conclusion("succeeded", result)
        unaffordable = all(each.step.status == "over_budget" for each in minutes.draft_calls)
        code = BudgetExceeded.code if unaffordable else INCOMPLETE
        return Conclusion("failed", result, RunError(code=code, message=warning))


def _details(minutes: Minutes) -> Details:
    return Details(
        drafts=list(map(Said.of, minutes.draft_calls)),
        reviews=list(map(Said.of, minutes.review_calls)),
    )
