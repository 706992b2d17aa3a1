"""A sitting that verifies."""

from modelyard.workflows.council.clock import Stage
from modelyard.workflows.council.jury import describe_votes, votes_in
from modelyard.workflows.council.minutes import Minutes
from modelyard.workflows.council.replies import Unreadable
from modelyard.workflows.council.seating import Seat
from modelyard.workflows.council.sitting import Sitting
from modelyard.workflows.council.speeches import Speech
from modelyard.workflows.council.verify.calibration import Curve
from modelyard.workflows.council.verify.dossier import Dossier, Scope
from modelyard.workflows.council.verify.findings import Report, read_report
from modelyard.workflows.council.verify.prompts import MEMBERS_CHARGE, chairmans_charge
from modelyard.workflows.council.verify.screening import Screening, screening_of, why_ineligible


class Case(Sitting):
    replaces_unreadable_chairman = False

    system: str = MEMBERS_CHARGE
    scope: Scope
    dossier: Dossier
    screener: Seat | None
    calibration: Curve

    def limit_s(self, stage: Stage, age_s: float) -> float:
        return self.clock.for_verify(stage, age_s)

    def charge(self, minutes: Minutes) -> str:
        return f"{describe_votes(votes_in(minutes, self.prompt))} {chairmans_charge(self.evidence)}"

    def read(self, chairman: Speech) -> Report:
        if chairman.step.result.cut_short:  # what is whole in it may be a quotation
            raise Unreadable("it stopped at its token limit")
        return read_report(chairman.text, self.prompt, self.dossier.line_counts)

    @property
    def unscreenable(self) -> str | None:
        return why_ineligible(self.scope, self.dossier, self.evidence)

    def screening(self, minutes: Minutes) -> Screening | None:
        return screening_of(self.scope, self.unscreenable, minutes.calls("screen"), self.prompt)
