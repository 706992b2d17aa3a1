"""The answer check's loop: given how a call ended, make the next call or end the step.

work ──► spec check ─passed──► quality check ──► verified
 ▲  │        │ └──no usable verdict──► unverified
 │  │        └──rejected──┐
 │  └──BLOCKED──► escalate ◄── twice in a row
 └────────────────────────┘
"""

from dataclasses import replace
from typing import Any, override

from pydantic import BaseModel

from modelyard.base.text import counted, one_line
from modelyard.domain.calls import Attempt, AttemptVerdict, Call
from modelyard.domain.rungs import Rung
from modelyard.domain.runs import StepResult, StepStatus
from modelyard.engine.workflow import ClaimedCall, NextCall, PreparedCall, StepOutcome, Workflow
from modelyard.roles.library import VERIFIER
from modelyard.roles.status import blocked_reason, with_status
from modelyard.routing.router import Router, RoutingConditions
from modelyard.workflows.answer_check import prompts
from modelyard.workflows.answer_check.policy import EscalationPolicy
from modelyard.workflows.answer_check.state import (
    CheckOptions,
    HistoryEntry,
    HistoryEvent,
    LoopStage,
    LoopState,
    with_verification,
)
from modelyard.workflows.answer_check.verdicts import Judgement, check_evidence, read_judgement
from modelyard.workflows.json_replies import UnusableReply, finished_text

_FAILURES_TO_ESCALATE = 2
_CUT_SHORT = Judgement(
    passed=False, confidence=1, issues=["The answer stopped at its token limit, unfinished."]
)


class CheckedInput(BaseModel):
    """A checked run's input: the conditions for choosing verifiers and escalating."""

    conditions: RoutingConditions


class CheckedWorkflow[Input: CheckedInput, Result: BaseModel](Workflow[Input, LoopState, Result]):
    """The base of workflows whose steps are checked, retried and escalated."""

    state_type = LoopState

    def __init__(self, router: Router) -> None:
        self._router = router

    @override
    def prepare(self, claimed: ClaimedCall[Input, LoopState]) -> PreparedCall | StepOutcome:
        if claimed.state.asked_with == claimed.supplied:  # it would only ask again
            return self._loop(claimed).wait_for_context()
        return super().prepare(claimed)

    @override
    def on_result(
        self, claimed: ClaimedCall[Input, LoopState], outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome | NextCall:
        loop = self._loop(claimed)
        match loop.state.stage:
            case "work":
                return loop.after_work(outcome, attempt)
            case "spec":
                return loop.after_spec_check(outcome)
            case "quality":
                return loop.after_quality_check(outcome)

    def _loop(self, claimed: ClaimedCall[Input, LoopState]) -> _Loop:
        conditions = claimed.input.conditions
        if claimed.call.local_only:  # in a plan, this can be true of one task alone
            conditions = conditions.model_copy(update={"local_only": True})
        return _Loop(EscalationPolicy(self._router, conditions), claimed)


class _Loop:
    """One turn of the loop. It changes the claimed step's state, which is then stored."""

    def __init__(self, policy: EscalationPolicy, claimed: ClaimedCall[Any, LoopState]) -> None:
        self.state = claimed.state
        self._policy = policy
        self._claimed = claimed
        self.state.task = self.state.task or claimed.call
        self._task = self.state.task
        self._answer = self.state.answer or StepResult(model=claimed.call.model)

    def after_work(self, outcome: StepOutcome, attempt: Attempt | None) -> StepOutcome | NextCall:
        if outcome.status != "succeeded" or attempt is None:
            return self._without_an_answer(outcome)

        state = self.state
        earlier_author = self._answer.model
        answer = with_status(self._claimed.call, outcome.result)
        self._answer = state.answer = answer
        state.attempt_id = attempt.id
        state.chain = self._claimed.call.chain
        state.asked_with = None
        state.spec = None
        state.iterations += 1
        if state.escalating and answer.model != earlier_author:
            state.escalated_from = state.escalated_from or earlier_author
            self._note("escalation", answer.model, f"took over from {earlier_author}")
        state.escalating = False

        match answer.agent_status and answer.agent_status.status:
            case "NEEDS_CONTEXT":
                return self.wait_for_context()
            case "BLOCKED":
                return self._after_block(str(self._blocked_reason))
        if state.checks is None:
            return self._end("succeeded")
        if answer.cut_short:
            self._note("error", answer.model, _CUT_SHORT.issues[0])
            return self._after_rejection(_CUT_SHORT)
        return self._ask_spec_check(state.checks)

    def after_spec_check(self, outcome: StepOutcome) -> StepOutcome | NextCall:
        verifier = outcome.result.model
        output = self._answer.output or ""
        if outcome.status == "over_budget":
            return replace(self._end(outcome.status, outcome.result.error), resume_at=None)
        if outcome.status != "succeeded":
            return self._unverified(verifier, f"no verifier answered ({outcome.result.error})")

        try:
            judgement = read_judgement(finished_text(outcome.result), output)
            if judgement.passed:
                check_evidence(judgement, output)
        except UnusableReply as fault:
            return self._after_unusable_verdict(verifier, str(fault))

        self.state.spec = judgement
        self._note_verdict("spec", verifier, judgement)
        action: StepOutcome | NextCall
        if judgement.passed:
            question = prompts.quality_check(self._task.text, output)
            action = self._ask("quality", question, self._claimed.call.chain)
        else:
            action = self._after_rejection(judgement)
        verdict = AttemptVerdict(
            attempt_id=self.state.attempt_id,
            model=self._answer.model,
            task_type=self._task.task_type,
            passed=judgement.passed,
        )
        return replace(action, verdict=verdict)

    def after_quality_check(self, outcome: StepOutcome) -> StepOutcome:
        """Record the quality check and end the step. It is advisory, so it cannot undo the pass."""
        reply = outcome.result
        try:
            self.state.quality = read_judgement(finished_text(reply), self._answer.output or "")
            self._note_verdict("quality", reply.model, self.state.quality)
        except UnusableReply as fault:
            self._note("error", reply.model, f"no quality check: {reply.error or fault}")
        return self._end("succeeded")

    def wait_for_context(self) -> StepOutcome:
        self.state.asked_with = self._claimed.supplied
        outcome = self._end("needs_context", self._blocked_reason)
        return replace(outcome, resume_at=NextCall(self._claimed.call, self.state))

    def _ask_spec_check(self, checks: CheckOptions) -> StepOutcome | NextCall:
        author = Rung.parse(self._answer.model)
        if not (verifiers := self._policy.verifiers(author, checks.verifier)):
            return self._unverified("verifier", "no model of another family may check it")
        by_type = self._policy.router.catalog.verification.criteria
        criteria = checks.criteria or by_type[self._task.task_type or "code"]
        self.state.unusable_verdicts = 0
        question = prompts.spec_check(self._task.text, criteria, self._answer.output or "")
        return self._ask("spec", question, verifiers)

    def _after_unusable_verdict(self, verifier: str, fault: str) -> StepOutcome | NextCall:
        """Ask for a verdict once more. The verifier failed, so the author loses no iteration."""
        self.state.unusable_verdicts += 1
        if self.state.unusable_verdicts > 1:
            return self._unverified(verifier, f"the verifier's reply was unusable: {fault}")
        self._note("error", verifier, f"unusable verdict: {fault}")
        call = self._claimed.call
        others_first = sorted(call.chain, key=lambda rung: str(rung) == verifier)
        return self._ask("spec", prompts.ask_again(call.text, fault), others_first)

    def _after_rejection(self, judgement: Judgement) -> StepOutcome | NextCall:
        state = self.state
        if self._out_of_iterations:
            issues = one_line("; ".join(judgement.issues) or judgement.summary or "", 600)
            tries = counted(state.iterations, "iteration")
            return self._end("failed", f"it did not pass verification in {tries}: {issues}")

        chain = list(dict.fromkeys([Rung.parse(self._answer.model), *state.chain]))
        state.failures_in_a_row += 1
        if state.failures_in_a_row >= _FAILURES_TO_ESCALATE:
            # With nothing higher set up, the same model gets the iterations that are left.
            chain = list(dict.fromkeys([*self._escalate(), chain[0]]))
        return self._work(
            prompts.retry(self._task.text, self._answer.output or "", judgement), chain
        )

    def _after_block(self, why: str) -> StepOutcome | NextCall:
        self._note("error", self._answer.model, why)
        if self._out_of_iterations or not (chain := self._escalate()):
            return self._end("failed", why)
        return self._work(prompts.take_over(self._task.text, why), chain)

    def _without_an_answer(self, outcome: StepOutcome) -> StepOutcome:
        result = outcome.result
        state = self.state
        if state.answer:
            why = self._blocked_reason or f"{self._answer.model} did not pass verification"
            result.error = "; ".join(filter(None, [why, result.error]))
            result.output = self._answer.output
            self._note("error", result.use_model or result.model, result.error)
            if outcome.status == "handed_back" and not result.use_model:  # nothing higher is set up
                outcome = replace(outcome, status="failed")
        if state.checks:
            result.details = with_verification(result.details, state.report())
        return outcome

    @property
    def _blocked_reason(self) -> str | None:
        return blocked_reason(self._answer.agent_status, self._answer.model)

    @property
    def _out_of_iterations(self) -> bool:
        checks = self.state.checks
        return checks is not None and self.state.iterations >= checks.max_iterations

    def _escalate(self) -> list[Rung]:
        """Move up the ladder, and return the chain to try there. It is empty if there is none."""
        state = self.state
        state.ladder = self._policy.ladder_above(Rung.parse(self._answer.model), state.ladder)
        state.failures_in_a_row = 0
        state.escalating = True
        options = self._task.agent_options
        if options and options.writes:  # a higher rung could only answer in prose
            return []
        return self._policy.chain_up(state.ladder)

    def _work(self, text: str, chain: list[Rung]) -> NextCall:
        self.state.stage = "work"
        call = self._task.model_copy(update={"text": text, "chain": chain})
        return NextCall(call, self.state, f"iteration {self.state.iterations + 1}")

    def _ask(self, stage: LoopStage, question: str, chain: list[Rung]) -> NextCall:
        self.state.stage = stage
        call = Call(
            model=VERIFIER,
            chain=chain,
            text=question,
            system=self._policy.router.roles[VERIFIER].prompt,
            effort="low",  # or a thinking model spends the token limit before it gives a verdict
            local_only=self._task.local_only,
        )
        doing = f"{stage} check of iteration {self.state.iterations}"
        return NextCall(call, self.state, doing)

    def _unverified(self, verifier: str, why: str) -> StepOutcome:
        self._note("error", verifier, why)
        self._answer.concerns.append(f"Not verified: {why}.")
        return self._end("succeeded")

    def _end(self, status: StepStatus, error: str | None = None) -> StepOutcome:
        """End the step. If it has any history or an error, a resume starts the loop afresh."""
        state = self.state
        result = self._answer.model_copy(deep=True)
        result.error = error
        if state.checks:
            result.details = with_verification(result.details, state.report())
        elif state.escalated_from:
            result.notes.append(f"{state.escalated_from} was blocked, so this was escalated.")
        afresh = NextCall(self._task, LoopState(checks=state.checks, builds_on=state.builds_on))
        return StepOutcome(status, result, resume_at=afresh if state.history or error else None)

    def _note(self, event: HistoryEvent, model: str, detail: str, **facts: Any) -> None:
        iteration = self.state.iterations
        entry = HistoryEntry(iteration=iteration, event=event, model=model, detail=detail, **facts)
        self.state.history.append(entry)

    def _note_verdict(self, stage: HistoryEvent, verifier: str, judgement: Judgement) -> None:
        facts = judgement.model_dump(include={"passed", "confidence", "issues", "evidence"})
        self._note(stage, verifier, judgement.summary or "", judged=self._answer.model, **facts)
