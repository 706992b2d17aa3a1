"""The three stages that every council goes through: drafts, blind reviews, then a chairman."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import cast

from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt
from modelyard.domain.messages import Prompt
from modelyard.domain.runs import UNSETTLED, RunError, SettledStep, StepSpec
from modelyard.engine.workflow import (
    AddSteps,
    ClaimedStep,
    PreparedCall,
    RunOutcome,
    StepOutcome,
    Workflow,
)
from modelyard.workflows.council import transcript
from modelyard.workflows.council.ballots import assign_labels
from modelyard.workflows.council.panel import Member
from modelyard.workflows.council.prompts import chair_prompt, review_prompt
from modelyard.workflows.council.responses import (
    ResponseMeta,
    call_to,
    not_needed,
    out_of_time,
    stage_of,
    with_meta,
)
from modelyard.workflows.council.spec import CouncilSpec, Stage
from modelyard.workflows.council.state import CouncilState

# A call that is given less than this would be paid for, and could not finish.
_SHORTEST_CALL_S = 0.1


class CouncilWorkflow[S: CouncilSpec](Workflow):
    reads_attempts = True

    @abstractmethod
    def spec(self, input: Json, steps: Sequence[SettledStep]) -> S: ...

    @abstractmethod
    def conclude(
        self, spec: S, council: CouncilState, age_s: float, stopped: str | None
    ) -> RunOutcome:
        """`stopped` is the code of whatever ended the run early."""

    def extra_inputs(self, state: Json) -> Sequence[str]:
        return [state["own_draft"]] if "own_draft" in state else []

    def prepare(self, claimed: ClaimedStep) -> PreparedCall | StepOutcome:
        spec, council = self.spec(claimed.input, claimed.needed), CouncilState(claimed.needed)
        stage = cast("Stage", stage_of(claimed.step_id))
        limit_s = spec.limit_s(stage, claimed.age_s)
        if stage == "draft":
            return with_time_limit(claimed, Prompt(spec.prompt, spec.system), limit_s)
        if stage == "review":
            return _prepare_review(claimed, spec, council, limit_s)
        if spec.accepted_response(council):
            return not_needed(claimed.call, "an earlier chairman has concluded")
        instructions, fault = spec.instructions(council), claimed.state.get("fault")
        return with_time_limit(
            claimed, Prompt(chair_prompt(spec.prompt, council, instructions, fault)), limit_s
        )

    def on_result(
        self, claimed: ClaimedStep, outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome:
        match stage_of(claimed.step_id):
            case "review":
                return with_meta(
                    outcome, ResponseMeta(labels=_labels(claimed, CouncilState(claimed.needed)))
                )
            case "chair":
                return with_meta(
                    outcome, ResponseMeta(shown=CouncilState(claimed.needed).answered_steps)
                )
            case _:
                return with_meta(outcome, ResponseMeta())

    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> AddSteps | RunOutcome:
        spec, council = self.spec(input, steps), CouncilState(steps)
        if following := self.next_steps(spec, council, age_s):
            return AddSteps(following)
        return transcript.with_hash(self.conclude(spec, council, age_s, None), input, steps)

    def partial_result(
        self, input: Json, steps: Sequence[SettledStep], age_s: float, error: RunError | None
    ) -> Json | None:
        stopped = error.code if error else "cancelled"
        conclusion = self.conclude(self.spec(input, steps), CouncilState(steps), age_s, stopped)
        return transcript.with_hash(conclusion, input, steps).result

    def next_steps(self, spec: S, council: CouncilState, age_s: float) -> list[StepSpec]:
        """The chairman is chosen last, when it is known who is answering today."""
        if not council.drafts or spec.accepted_response(council):
            return []
        member, fault = _next_chairman(spec, council)
        if member is None or spec.limit_s("chair", age_s) < _SHORTEST_CALL_S:
            return []
        earlier = [step.id for step in council.steps]
        id = f"chair-{1 + sum(stage_of(id) == 'chair' for id in earlier)}"
        call = call_to(member, spec.max_tokens)
        return [StepSpec(id, call, member.name, earlier, after_any=True, state={"fault": fault})]


def with_time_limit(
    claimed: ClaimedStep, prompt: Prompt, limit_s: float
) -> PreparedCall | StepOutcome:
    if limit_s < _SHORTEST_CALL_S:
        return out_of_time(claimed.call)
    return PreparedCall(claimed.call.model_copy(update={"timeout_s": limit_s}), prompt)


def _prepare_review(
    claimed: ClaimedStep, spec: CouncilSpec, council: CouncilState, limit_s: float
) -> PreparedCall | StepOutcome:
    own = next(each for each in council.draft_calls if each.step.id == claimed.state["own_draft"])
    if own.step.status in UNSETTLED:
        # If it has hung, its review must not hold the council up long after its draft has.
        limit_s = min(limit_s, spec.time_budget.per_model_s)
    elif own.status != "ok":
        return not_needed(claimed.call, "its own draft failed")
    if not (labels := _labels(claimed, council)):
        return not_needed(claimed.call, "there is no other draft to review")
    return with_time_limit(claimed, Prompt(review_prompt(spec.prompt, labels, council)), limit_s)


def _labels(claimed: ClaimedStep, council: CouncilState) -> dict[str, str]:
    others = [each.member for each in council.drafts if each.step.id != claimed.state["own_draft"]]
    return assign_labels(others, seed=f"{claimed.input['id']} {claimed.step_id}")


def _next_chairman(spec: CouncilSpec, council: CouncilState) -> tuple[Member | None, str | None]:
    """Who is to be asked, and what was wrong with its last reply if this is its one repair."""
    named, members = spec.panel.chairman, {member.name: member for member in spec.panel.members}
    stand_ins = [members[draft.member] for draft in council.ranked_drafts]
    has_hung = any(
        each.member == named.name and each.status == "timeout" for each in council.draft_calls
    )
    candidates = [*stand_ins, named] if has_hung else [named, *stand_ins]
    tried = [each.member for each in council.chair_calls]
    if tried and (fault := spec.fault_in(council.chair_calls[-1])):
        if len(set(tried)) == len(tried):
            return next(member for member in candidates if member.name == tried[-1]), fault
        if not spec.replaces_unreadable_chairman:
            return None, None
    return next((member for member in candidates if member.name not in tried), None), None
