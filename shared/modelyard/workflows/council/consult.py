"""A council that answers a question, or rules on it as a jury."""

from typing import Final, Literal, override

from modelyard.base.errors import BudgetExceeded
from modelyard.domain.runs import RunError
from modelyard.engine.workflow import RunOutcome
from modelyard.workflows.council import jury
from modelyard.workflows.council.dissent import find_dissent, why_none
from modelyard.workflows.council.evidence import evidence_warnings, kept_chars
from modelyard.workflows.council.responses import MemberResponse
from modelyard.workflows.council.result import (
    CouncilAnswer,
    CouncilDetails,
    CouncilStatus,
    IncompleteCouncil,
    ResponseView,
)
from modelyard.workflows.council.spec import CouncilSpec, Stage
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.council.usage import CouncilUsage
from modelyard.workflows.council.workflow import CouncilWorkflow
from modelyard.workflows.json_replies import finished_text

COUNCIL_KIND = "council"
INCOMPLETE: Final = "council_incomplete"

VerdictType = Literal["synthesis", "binary", "tie_breaker"]
OnPartial = Literal["synthesise", "error", "return_raw"]

_SYNTHESISE = """\
Write the best answer to the request: keep what is sound, correct what is not, and say where \
real doubt remains. Give the answer itself, not an account of the council."""


class CouncilQuestion(CouncilSpec):
    """A council's spec, with the kind of verdict wanted and what its result is to include."""

    replaces_unreadable_chairman = True

    verdict_type: VerdictType
    on_partial: OnPartial
    include_details: bool
    include_dissent: bool
    downgraded_evidence: bool

    def limit_s(self, stage: Stage, age_s: float) -> float:
        return self.time_budget.for_consult(stage, age_s)

    def instructions(self, council: CouncilState) -> str:
        if self._is_jury:
            return jury.chairman_instructions(self._tie_breaker, self._votes(council), council)
        return _SYNTHESISE

    def read(self, chairman: MemberResponse) -> jury.Ruling | None:
        if not self._is_jury:
            return None
        return jury.read_ruling(finished_text(chairman.step.result), self.prompt)

    def answer(self, council: CouncilState, stopped: str | None) -> CouncilAnswer:
        chairman = self.accepted_response(council)
        status = CouncilStatus.of(council, self.panel.tier, chaired=chairman is not None)
        chosen = chairman or next(iter(council.ranked_drafts), None)
        raw = status.status == "partial" and self.on_partial == "return_raw"
        if raw:
            status.synthesis_type = "none"
            status.peer_review = False
            chairman = chosen = None
        text = chosen.text if chosen else None
        author = chosen.member if chosen else None

        ruling = self.read(chairman) if chairman else None
        votes = self._votes(council)
        dissent = find_dissent(council, votes, ruling.verdict if ruling else None)
        notes = self.notes(council, stopped)
        verdict = None
        if ruling:
            leading = str(dissent[0]) if dissent and self.include_dissent else None
            verdict = jury.verdict_of(ruling, self._tie_breaker, votes, council, leading)
            if verdict.deadlocked:
                notes.append("The members' votes were evenly split; the chairman broke the tie.")
        elif chosen and self._is_jury:
            notes.append("No verdict was reached; this is one member's opinion.")

        return CouncilAnswer(
            **dict(status),
            title=status.heading(author),
            notes=notes,
            answer=ruling.rationale if ruling else text,
            answered_by=author,
            raw_drafts={each.member: each.text for each in council.drafts} if raw else {},
            evidence_notes=self._evidence_notes(),
            verdict=verdict,
            dissent=dissent if self.include_dissent else None,
            dissent_note=why_none(council) if self.include_dissent and not dissent else None,
            rankings=council.rankings if council.peer_review else [],
            usage=CouncilUsage.of(council.steps),
            details=_details(council) if self.include_details else None,
        )

    @property
    def _is_jury(self) -> bool:
        return self.verdict_type != "synthesis"

    @property
    def _tie_breaker(self) -> bool:
        return self.verdict_type == "tie_breaker"

    def _votes(self, council: CouncilState) -> jury.Votes:
        return jury.votes_in(council, self.prompt) if self._is_jury else {}

    def _evidence_notes(self) -> list[str]:
        if not self.evidence:
            return []
        kept = sum(each.kept for each in self.evidence)
        chars = kept_chars(self.evidence)
        notes = [f"Evidence: {kept}/{len(self.evidence)} items kept, {chars:,} chars."]
        if self.downgraded_evidence:
            notes.append("Blocking evidence was downgraded to informational; use verify for that.")
        return notes + evidence_warnings(self.evidence)


class CouncilConsultWorkflow(CouncilWorkflow[CouncilQuestion, CouncilAnswer | IncompleteCouncil]):
    """A council that concludes with the chairman's answer, or with the best that it has."""

    input_type = CouncilQuestion
    result_types = (IncompleteCouncil, CouncilAnswer)

    @override
    def conclude(
        self, spec: CouncilQuestion, council: CouncilState, age_s: float, stopped: str | None
    ) -> RunOutcome[CouncilAnswer | IncompleteCouncil]:
        answer = spec.answer(council, stopped)
        is_refused = answer.status != "complete" and spec.on_partial == "error"
        if not is_refused and answer.status != "failed":
            return RunOutcome("succeeded", answer)

        unaffordable = all(each.step.status == "over_budget" for each in council.draft_calls)
        code = BudgetExceeded.code if unaffordable else INCOMPLETE
        error = RunError(code=code, message=" ".join(answer.notes))
        result = _incomplete(answer, error.message, spec.id) if is_refused else answer
        return RunOutcome("failed", result, error)


def _incomplete(answer: CouncilAnswer, warning: str, run_id: str) -> IncompleteCouncil:
    hint = (
        f"Try again, or pass on_partial=synthesise. get_run with run_id={run_id} and a "
        "step such as draft-1 has what was paid for."
    )
    # It takes the fields that the two types share, and so none of the answer's text.
    return IncompleteCouncil(**dict(answer), error=INCOMPLETE, warning=warning, hint=hint)


def _details(council: CouncilState) -> CouncilDetails:
    return CouncilDetails(
        drafts=list(map(ResponseView.of, council.draft_calls)),
        reviews=list(map(ResponseView.of, council.review_calls)),
    )
