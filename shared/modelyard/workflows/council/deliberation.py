"""The three stages that every council goes through: drafts, blind reviews, then a chairman."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar, cast

from modelyard.gateway.calls import Attempt
from modelyard.providers.messages import Prompt
from modelyard.runs.model import UNSETTLED, Json, RunError, SettledStep, StepSpec
from modelyard.runs.workflow import Briefing, Conclusion, Ending, Expansion, Turn, Workflow
from modelyard.workflows.council import transcript
from modelyard.workflows.council.ballots import label
from modelyard.workflows.council.clock import Stage
from modelyard.workflows.council.minutes import Minutes
from modelyard.workflows.council.prompts import chair_prompt, review_prompt
from modelyard.workflows.council.seating import Seat
from modelyard.workflows.council.sitting import Sitting
from modelyard.workflows.council.speeches import (
    Record,
    call_to,
    not_needed,
    out_of_time,
    recorded,
    stage_of,
)

S = TypeVar("S", bound=Sitting)

# A call that is given less than this would be paid for, and could not finish.
_SHORTEST_CALL_S = 0.1


class Deliberation(Workflow, Generic[S]):
    reads_attempts = True

    @abstractmethod
    def sitting(self, input: Json, steps: Sequence[SettledStep]) -> S: ...

    @abstractmethod
    def conclude(
        self, sitting: S, minutes: Minutes, age_s: float, stopped: str | None
    ) -> Conclusion:
        """`stopped` is the code of whatever ended the run early."""

    def watched(self, state: Json) -> Sequence[str]:
        return [state["own_draft"]] if "own_draft" in state else []

    def brief(self, turn: Turn) -> Briefing | Ending:
        sitting, minutes = self.sitting(turn.input, turn.needed), Minutes(turn.needed)
        stage = cast("Stage", stage_of(turn.step_id))
        limit_s = sitting.limit_s(stage, turn.age_s)
        if stage == "draft":
            return timed(turn, Prompt(sitting.prompt, sitting.system), limit_s)
        if stage == "review":
            return _brief_reviewer(turn, sitting, minutes, limit_s)
        if sitting.presiding(minutes):
            return not_needed(turn.call, "an earlier chairman has concluded")
        charge, fault = sitting.charge(minutes), turn.state.get("fault")
        return timed(turn, Prompt(chair_prompt(sitting.prompt, minutes, charge, fault)), limit_s)

    def judge(self, turn: Turn, ending: Ending, attempt: Attempt | None) -> Ending:
        match stage_of(turn.step_id):
            case "review":
                return recorded(ending, Record(labels=_labels(turn, Minutes(turn.needed))))
            case "chair":
                return recorded(ending, Record(shown=Minutes(turn.needed).heard))
            case _:
                return recorded(ending, Record())

    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> Expansion | Conclusion:
        sitting, minutes = self.sitting(input, steps), Minutes(steps)
        if following := self.next_steps(sitting, minutes, age_s):
            return Expansion(following)
        return transcript.sealed(self.conclude(sitting, minutes, age_s, None), input, steps)

    def salvage(
        self, input: Json, steps: Sequence[SettledStep], age_s: float, error: RunError | None
    ) -> Json | None:
        stopped = error.code if error else "cancelled"
        conclusion = self.conclude(self.sitting(input, steps), Minutes(steps), age_s, stopped)
        return transcript.sealed(conclusion, input, steps).result

    def next_steps(self, sitting: S, minutes: Minutes, age_s: float) -> list[StepSpec]:
        """The chairman is chosen last, when it is known who is answering today."""
        if not minutes.drafts or sitting.presiding(minutes):
            return []
        seat, fault = _next_chairman(sitting, minutes)
        if seat is None or sitting.limit_s("chair", age_s) < _SHORTEST_CALL_S:
            return []
        earlier = [step.id for step in minutes.steps]
        id = f"chair-{1 + sum(stage_of(id) == 'chair' for id in earlier)}"
        call = call_to(seat, sitting.max_tokens)
        return [StepSpec(id, call, seat.name, earlier, after_any=True, state={"fault": fault})]


def timed(turn: Turn, prompt: Prompt, limit_s: float) -> Briefing | Ending:
    if limit_s < _SHORTEST_CALL_S:
        return out_of_time(turn.call)
    return Briefing(turn.call.model_copy(update={"timeout_s": limit_s}), prompt)


def _brief_reviewer(
    turn: Turn, sitting: Sitting, minutes: Minutes, limit_s: float
) -> Briefing | Ending:
    own = next(each for each in minutes.draft_calls if each.step.id == turn.state["own_draft"])
    if own.step.status in UNSETTLED:
        # If it has hung, its review must not hold the council up long after its draft has.
        limit_s = min(limit_s, sitting.clock.per_model_s)
    elif own.status != "ok":
        return not_needed(turn.call, "its own draft failed")
    if not (labels := _labels(turn, minutes)):
        return not_needed(turn.call, "there is no other draft to review")
    return timed(turn, Prompt(review_prompt(sitting.prompt, labels, minutes)), limit_s)


def _labels(turn: Turn, minutes: Minutes) -> dict[str, str]:
    others = [each.member for each in minutes.drafts if each.step.id != turn.state["own_draft"]]
    return label(others, seed=f"{turn.input['id']} {turn.step_id}")


def _next_chairman(sitting: Sitting, minutes: Minutes) -> tuple[Seat | None, str | None]:
    """Who is to be asked, and what was wrong with its last reply if this is its one repair."""
    named, members = sitting.panel.chairman, {seat.name: seat for seat in sitting.panel.members}
    stand_ins = [members[draft.member] for draft in minutes.ranked_drafts]
    has_hung = any(
        each.member == named.name and each.status == "timeout" for each in minutes.draft_calls
    )
    seats = [*stand_ins, named] if has_hung else [named, *stand_ins]
    tried = [each.member for each in minutes.chair_calls]
    if tried and (fault := sitting.fault_in(minutes.chair_calls[-1])):
        if len(set(tried)) == len(tried):
            return next(seat for seat in seats if seat.name == tried[-1]), fault
        if not sitting.replaces_unreadable_chairman:
            return None, None
    return next((seat for seat in seats if seat.name not in tried), None), None
