"""The stored input of a commit review's run."""

from pydantic import Field

from modelyard.workflows.commit_review.calibration import Curve
from modelyard.workflows.commit_review.findings import ChairmanReport, read_report
from modelyard.workflows.commit_review.input import ReviewInput, ReviewOptions
from modelyard.workflows.commit_review.prompts import MEMBER_INSTRUCTIONS, report_instructions
from modelyard.workflows.commit_review.screening import Screening, screening_of, why_ineligible
from modelyard.workflows.council.jury import describe_votes, votes_in
from modelyard.workflows.council.panel import Member
from modelyard.workflows.council.responses import MemberResponse
from modelyard.workflows.council.spec import CouncilSpec, Stage
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.json_replies import finished_text


class ReviewSpec(CouncilSpec):
    """A council's spec, with the files under review, the screener and the calibration curve."""

    replaces_unreadable_chairman = False

    system: str = MEMBER_INSTRUCTIONS
    options: ReviewOptions = Field(alias="scope")
    review_input: ReviewInput = Field(alias="dossier")
    screener: Member | None
    calibration: Curve

    def limit_s(self, stage: Stage, age_s: float) -> float:
        return self.time_budget.for_verify(stage, age_s)

    def instructions(self, council: CouncilState) -> str:
        return (
            f"{describe_votes(votes_in(council, self.prompt))} {report_instructions(self.evidence)}"
        )

    def read(self, chairman: MemberResponse) -> ChairmanReport:
        reply = finished_text(chairman.step.result)
        return read_report(reply, self.prompt, self.review_input.line_counts)

    @property
    def unscreenable(self) -> str | None:
        """Why this review may not be screened, or None if it may."""
        return why_ineligible(self.options, self.review_input, self.evidence)

    def screening(self, council: CouncilState) -> Screening | None:
        return screening_of(self.options, self.unscreenable, council.calls("screen"), self.prompt)
