"""The three stages that every council goes through: drafts, blind reviews, then a chairman."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import cast, override

from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, Call
from modelyard.domain.messages import Prompt
from modelyard.domain.runs import UNSETTLED, RunError, SettledStep, StepSpec
from modelyard.engine.workflow import (
    AddSteps,
    ClaimedCall,
    PreparedCall,
    RunHistory,
    RunOutcome,
    StepOutcome,
    Workflow,
)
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
from modelyard.workflows.council.result import AuditedResult
from modelyard.workflows.council.spec import CouncilSpec, CouncilStepState, Stage
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.council.transcript import hash_of, stages_of

# A call that is given less than this would be paid for, and could not finish.
_SHORTEST_CALL_S = 0.1


class CouncilWorkflow[Spec: CouncilSpec, Result: AuditedResult](
    Workflow[Spec, CouncilStepState, Result]
):
    """The base of workflows that hold a council. A subclass says what it concludes."""

    state_type = CouncilStepState
    reads_attempts = True
    has_partial_results = True

    def current_spec(self, stored: Spec, steps: Sequence[SettledStep]) -> Spec:
        """The stored input, with anything that earlier steps have added to it."""
        return stored

    @abstractmethod
    def conclude(
        self, spec: Spec, council: CouncilState, age_s: float, stopped: str | None
    ) -> RunOutcome[Result]:
        """The run's result. `stopped` is the code of whatever ended it early."""

    @classmethod
    @override
    def takes_texts(cls, step_id: str) -> bool:
        """A council reports what its members said to one question, and no one else's text."""
        return False

    @override
    def extra_inputs(self, state: CouncilStepState) -> Sequence[str]:
        return [state.own_draft] if state.own_draft else []

    @override
    def prepare(self, claimed: ClaimedCall[Spec, CouncilStepState]) -> PreparedCall | StepOutcome:
        spec = self.current_spec(claimed.input, claimed.needed)
        council = CouncilState(claimed.needed)
        stage = cast("Stage", stage_of(claimed.step_id))
        limit_s = spec.limit_s(stage, claimed.age_s)
        if stage == "draft":
            return with_time_limit(claimed.call, Prompt(spec.prompt, spec.system), limit_s)
        if stage == "review":
            return _prepare_review(claimed, spec, council, limit_s)
        if spec.accepted_response(council):
            return not_needed(claimed.call, "an earlier chairman has concluded")
        text = chair_prompt(spec.prompt, council, spec.instructions(council), claimed.state.fault)
        return with_time_limit(claimed.call, Prompt(text), limit_s)

    @override
    def on_result(
        self,
        claimed: ClaimedCall[Spec, CouncilStepState],
        outcome: StepOutcome,
        attempt: Attempt | None,
    ) -> StepOutcome:
        meta = ResponseMeta()
        council = CouncilState(claimed.needed)
        match stage_of(claimed.step_id):
            case "review":
                meta.labels = _labels(claimed, council)
            case "chair":
                meta.shown = council.answered_steps
        return with_meta(outcome, meta)

    @override
    def advance(self, run: RunHistory[Spec]) -> AddSteps | RunOutcome[Result]:
        spec = self.current_spec(run.input, run.steps)
        if following := self.next_steps(spec, CouncilState(run.steps), run.age_s):
            return AddSteps(following)
        return self._conclude_with_hash(run, stopped=None)

    @override
    def partial_result(self, run: RunHistory[Spec], error: RunError | None) -> Result | None:
        return self._conclude_with_hash(run, stopped=error.code if error else "cancelled").result

    @override
    def dump_result(self, result: Result) -> Json:
        """A council's result shows every field, even one that has its default."""
        return result.model_dump(mode="json")

    def next_steps(self, spec: Spec, council: CouncilState, age_s: float) -> list[StepSpec]:
        """The chairman's step. It is chosen last, when it is known who is answering today."""
        if not council.drafts or spec.accepted_response(council):
            return []
        member, fault = _next_chairman(spec, council)
        if member is None or spec.limit_s("chair", age_s) < _SHORTEST_CALL_S:
            return []

        earlier = [step.id for step in council.steps]
        number = 1 + sum(stage_of(step_id) == "chair" for step_id in earlier)
        call = call_to(member, spec.max_tokens)
        call.least_tokens = max(call.least_tokens, _room_to_chair(member, council))
        state = CouncilStepState(fault=fault)
        return [
            StepSpec(f"chair-{number}", call, member.name, earlier, after_any=True, state=state)
        ]

    def _conclude_with_hash(self, run: RunHistory[Spec], stopped: str | None) -> RunOutcome[Result]:
        spec = self.current_spec(run.input, run.steps)
        outcome = self.conclude(spec, CouncilState(run.steps), run.age_s, stopped)
        if result := outcome.result:
            stages = stages_of(run.stored_input, run.steps, self.dump_result(result))
            result.integrity_hash = hash_of(stages)
        return outcome


def with_time_limit(call: Call, prompt: Prompt, limit_s: float) -> PreparedCall | StepOutcome:
    if limit_s < _SHORTEST_CALL_S:
        return out_of_time(call)
    return PreparedCall(call.model_copy(update={"timeout_s": limit_s}), prompt)


def _prepare_review(
    claimed: ClaimedCall[CouncilSpec, CouncilStepState],
    spec: CouncilSpec,
    council: CouncilState,
    limit_s: float,
) -> PreparedCall | StepOutcome:
    own = next(each for each in council.draft_calls if each.step.id == claimed.state.own_draft)
    if own.step.status in UNSETTLED:
        # If it has hung, its review must not hold the council up long after its draft has.
        limit_s = min(limit_s, spec.time_budget.per_model_s)
    elif own.status != "ok":
        return not_needed(claimed.call, "its own draft failed")
    if not (labels := _labels(claimed, council)):
        return not_needed(claimed.call, "there is no other draft to review")
    return with_time_limit(
        claimed.call, Prompt(review_prompt(spec.prompt, labels, council)), limit_s
    )


def _labels(
    claimed: ClaimedCall[CouncilSpec, CouncilStepState], council: CouncilState
) -> dict[str, str]:
    others = [each.member for each in council.drafts if each.step.id != claimed.state.own_draft]
    return assign_labels(others, seed=f"{claimed.input.id} {claimed.step_id}")


def _room_to_chair(member: Member, council: CouncilState) -> int:
    """The tokens that a member's own draft took, or 0 if it is the last who could chair.

    With less room it would most likely run out, and spend what a cheaper chairman needs.
    """
    tried = {member.name, *(each.member for each in council.chair_calls)}
    if tried.issuperset(council.authors):
        return 0
    drafts = (each.step for each in council.draft_calls if each.member == member.name)
    attempts = [*step.attempts for step in drafts]
    took = max((each.output_tokens for each in attempts if not each.estimated), default=0)
    return took if member.name in council.authors else 2 * took  # that much was not enough


def _next_chairman(spec: CouncilSpec, council: CouncilState) -> tuple[Member | None, str | None]:
    """Who is to be asked, and what was wrong with its last reply if this is its one repair."""
    named = spec.panel.chairman
    members = {member.name: member for member in spec.panel.members}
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
