"""What a council is set up with: its panel, its time budget and its prompts."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from modelyard.base.validation import omitted_if
from modelyard.catalog.council import CouncilTier
from modelyard.domain.runs import StepSpec
from modelyard.workflows.council.evidence import SelectedEvidence
from modelyard.workflows.council.panel import Panel
from modelyard.workflows.council.responses import MemberResponse, call_to
from modelyard.workflows.council.state import CouncilState, failures_of
from modelyard.workflows.json_replies import UnusableReply

Stage = Literal["draft", "review", "chair"]

_LATER_STAGE_S = 120.0
_CHAIRMANS_SHARE = 0.25
# Drafts and reviews that used all of a budget would buy no conclusion.
_CHAIRMANS_SHARE_OF_A_BUDGET = 0.1


class TimeBudget(BaseModel):
    """How long a council may take, and from that how long each of its calls may."""

    deadline_s: float
    per_model_s: float
    # It scales the limits and margins that no tier sets.
    multiplier: float = omitted_if(1.0)

    @classmethod
    def of(
        cls, tier: CouncilTier, multiplier: float, cap_s: float | None, *, doubled: bool = False
    ) -> Self:
        deadline_s = tier.deadline_s * multiplier * (2 if doubled else 1)
        return cls(
            deadline_s=min(deadline_s, cap_s or deadline_s),
            per_model_s=tier.per_model_s * multiplier,
            multiplier=multiplier,
        )

    def for_consult(self, stage: Stage, age_s: float) -> float:
        """A call's time limit in a council consult, which keeps some back for the chairman."""
        left_s = self.deadline_s - age_s
        reserve_s = self.deadline_s * _CHAIRMANS_SHARE
        later_s = max(self.per_model_s, _LATER_STAGE_S * self.multiplier)
        limit_s = self.per_model_s if stage == "draft" else later_s
        # Where there is time for two, a chairman who hangs still leaves some for a stand-in.
        if stage != "chair" or left_s >= 2 * reserve_s:
            left_s -= reserve_s
        return min(limit_s, left_s)

    def for_verify(self, stage: Stage, age_s: float) -> float:
        """A call's time limit in a commit review, where each stage gets a share of what is left."""
        left_s = self.deadline_s - age_s
        if stage == "chair":
            # The margin is a share of the whole deadline: a share of what is left would always
            # leave a sliver for one more call.
            return left_s - min(5 * self.multiplier, 0.05 * self.deadline_s)
        share = 0.5 if stage == "draft" else 0.7
        return min(self.per_model_s, share * (left_s - min(30 * self.multiplier, 0.15 * left_s)))


class CouncilStepState(BaseModel):
    """What one of a council's steps needs to know about itself."""

    # For a review: the step of the reviewer's own draft.
    own_draft: str | None = None
    # For a chairman's repair: what was wrong with its last reply.
    fault: str | None = None


class CouncilSpec(BaseModel, ABC):
    """A council's input. It is stored by alias, since transcripts show and hash those names."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)
    # Whether another model takes the chair from one whose reply could not be repaired.
    replaces_unreadable_chairman: ClassVar[bool]

    id: str
    panel: Panel
    time_budget: TimeBudget = Field(alias="clock")
    max_tokens: int
    evidence: list[SelectedEvidence]
    # What each member is sent for its draft.
    system: str = ""
    prompt: str = ""

    @abstractmethod
    def limit_s(self, stage: Stage, age_s: float) -> float:
        """The time limit for a call in this stage, when the run is `age_s` old."""

    @abstractmethod
    def instructions(self, council: CouncilState) -> str:
        """What the chairman is told to produce."""

    @abstractmethod
    def read(self, chairman: MemberResponse) -> object:
        """Read what the chairman was told to produce, or raise `UnusableReply`."""

    def member_steps(self, after: tuple[str, ...] = ()) -> list[StepSpec]:
        """A draft step and a review step for each member.

        A review waits only for the others' drafts, so a slow member is waited for once.
        """
        members = dict(enumerate(self.panel.members, 1))
        calls = {number: call_to(member, self.max_tokens) for number, member in members.items()}
        for call in calls.values():
            call.kept_share = _CHAIRMANS_SHARE_OF_A_BUDGET
        drafts = [
            StepSpec(f"draft-{number}", calls[number], member.name, after)
            for number, member in members.items()
        ]
        reviews = [
            StepSpec(
                f"review-{number}",
                calls[number],
                member.name,
                needs=[*after, *(f"draft-{other}" for other in members if other != number)],
                after_any=True,
                state=CouncilStepState(own_draft=f"draft-{number}"),
            )
            for number, member in members.items()
        ]
        return [*drafts, *reviews] if len(members) > 1 else drafts

    def fault_in(self, chairman: MemberResponse) -> str | None:
        """Why a chairman's reply cannot be used. None if it can, or if there was no reply."""
        try:
            if chairman.status == "ok":
                self.read(chairman)
        except UnusableReply as fault:
            return str(fault)
        return None

    def accepted_response(self, council: CouncilState) -> MemberResponse | None:
        """The first usable reply from a chairman."""
        answers = (each for each in council.chair_calls if each.status == "ok")
        return next((each for each in answers if not self.fault_in(each)), None)

    def notes(self, council: CouncilState, stopped: str | None) -> list[str]:
        """Every way in which the council fell short of its tier."""
        notes = [*self.panel.notes, *council.warnings()]
        if stopped:
            how = "was cancelled" if stopped == "cancelled" else "passed its deadline"
            notes.insert(0, f"The run {how} before it concluded.")

        accepted = self.accepted_response(council)
        named = self.panel.chairman.name
        notes += failures_of(council.chair_calls, "conclusion")
        for each in council.chair_calls:
            repaired = accepted and accepted.member == each.member
            if (fault := self.fault_in(each)) and not repaired:
                notes.append(f"The conclusion of {each.member} is unreadable: {fault}.")
        if accepted and accepted.member != named:
            notes.append(f"{accepted.member} chaired in place of {named}.")
        if accepted and accepted.step.result.cut_short:
            notes.append("The chairman's answer stopped at its token limit.")
        if council.drafts and not (council.chair_calls or stopped):
            notes.append("No time was left for a chairman.")
        return list(dict.fromkeys(notes))
