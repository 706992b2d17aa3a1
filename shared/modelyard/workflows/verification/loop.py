"""One turn of the loop: given how a call ended, make the next call or end the step.

work ──► spec gate ──passed──► quality check ──► verified
 ▲  │        │ └──no usable verdict──► unverified
 │  │        └──rejected──┐
 │  └──BLOCKED──► escalate ◄── twice in a row
 └────────────────────────┘
"""

from dataclasses import replace
from typing import Any

from modelyard.agents.library import VERIFIER
from modelyard.catalog.schema import Rung
from modelyard.gateway.calls import Attempt, Call, Verdict
from modelyard.runs.model import StepResult, StepStatus
from modelyard.runs.workflow import Again, Briefing, Ending, Turn, Workflow
from modelyard.text import one_line
from modelyard.workflows.router import Conditions, Router
from modelyard.workflows.self_report import obstacle, with_status
from modelyard.workflows.verification import prompts
from modelyard.workflows.verification.choices import Choices
from modelyard.workflows.verification.state import Checks, Entry, Event, Progress, Stage
from modelyard.workflows.verification.verdicts import (
    Judgement,
    UnusableVerdict,
    check_evidence,
    read_judgement,
)

_VERDICT_TOKENS = 2048
_FAILURES_TO_ESCALATE = 2
_CUT_SHORT = Judgement(
    passed=False, confidence=1, issues=["The answer stopped at its token limit, unfinished."]
)


class Supervised(Workflow):
    """A workflow whose steps are seen through. Its input holds the run's `conditions`."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def brief(self, turn: Turn) -> Briefing | Ending:
        if turn.state.get("asked_with") == turn.supplied:  # it would only ask again
            return self._loop(turn).wait_for_context()
        return super().brief(turn)

    def judge(self, turn: Turn, ending: Ending, attempt: Attempt | None) -> Ending | Again:
        loop = self._loop(turn)
        match loop.progress.stage:
            case "work":
                return loop.after_work(ending, attempt)
            case "spec":
                return loop.after_spec_gate(ending)
            case "quality":
                return loop.after_quality_check(ending)

    def _loop(self, turn: Turn) -> "_Loop":
        conditions = Conditions.model_validate(turn.input["conditions"])
        return _Loop(Choices(self._router, conditions), turn)


class _Loop:
    def __init__(self, choices: Choices, turn: Turn) -> None:
        self.progress = Progress.model_validate(turn.state)
        self._choices, self._turn = choices, turn
        self._task = self.progress.task = self.progress.task or turn.call
        self._answer = self.progress.answer or StepResult(model=turn.call.model)

    def after_work(self, ending: Ending, attempt: Attempt | None) -> Ending | Again:
        if ending.status != "succeeded" or attempt is None:
            return self._without_an_answer(ending)
        progress, earlier_author = self.progress, self._answer.model
        answer = self._answer = with_status(self._turn.call, ending.result)
        progress.answer, progress.attempt_id, progress.asked_with = answer, attempt.id, None
        progress.chain, progress.spec = self._turn.call.chain, None
        progress.iterations += 1
        if progress.escalating and answer.model != earlier_author:
            progress.escalated_from = progress.escalated_from or earlier_author
            self._note("escalation", answer.model, f"took over from {earlier_author}")
        progress.escalating = False
        match answer.agent_status and answer.agent_status.status:
            case "NEEDS_CONTEXT":
                return self.wait_for_context()
            case "BLOCKED":
                return self._after_block(str(self._obstacle))
        if progress.checks is None:
            return self._end("succeeded")
        if answer.cut_short:
            progress.task = self._task = self._task.model_copy(
                update={"max_tokens": 2 * self._task.max_tokens}
            )
            self._note("error", answer.model, _CUT_SHORT.issues[0])
            return self._after_rejection(_CUT_SHORT)
        return self._ask_spec_gate(progress.checks)

    def after_spec_gate(self, ending: Ending) -> Ending | Again:
        verifier, output = ending.result.model, self._answer.output or ""
        if ending.status == "over_budget":
            return replace(self._end(ending.status, ending.result.error), resume_at=None)
        if ending.status != "succeeded":
            return self._unverified(verifier, f"no verifier answered ({ending.result.error})")
        try:
            judgement = read_judgement(ending.result.output or "", output)
            if judgement.passed:
                check_evidence(judgement, output)
        except UnusableVerdict as fault:
            return self._after_unusable_verdict(verifier, str(fault))
        self.progress.spec = judgement
        self._note_verdict("spec", verifier, judgement)
        if judgement.passed:
            question = prompts.quality_check(self._task.text, output)
            sequel: Ending | Again = self._ask("quality", question, self._turn.call.chain)
        else:
            sequel = self._after_rejection(judgement)
        verdict = Verdict(
            attempt_id=self.progress.attempt_id,
            model=self._answer.model,
            task_type=self._task.task_type,
            passed=judgement.passed,
        )
        return replace(sequel, verdict=verdict)

    def after_quality_check(self, ending: Ending) -> Ending:
        """It is advisory, so nothing that it says, or fails to say, undoes the pass."""
        reply = ending.result
        try:
            self.progress.quality = read_judgement(reply.output or "", self._answer.output or "")
            self._note_verdict("quality", reply.model, self.progress.quality)
        except UnusableVerdict as fault:
            self._note("error", reply.model, f"no quality check: {reply.error or fault}")
        return self._end("succeeded")

    def wait_for_context(self) -> Ending:
        self.progress.asked_with = self._turn.supplied
        ending = self._end("needs_context", self._obstacle)
        return replace(ending, resume_at=Again(self._turn.call, self.progress.stored()))

    def _ask_spec_gate(self, checks: Checks) -> Ending | Again:
        author = Rung.parse(self._answer.model)
        if not (verifiers := self._choices.verifiers(author, checks.verifier)):
            return self._unverified("verifier", "no model of another family may check it")
        by_type = self._choices.router.catalog.verification.criteria
        criteria = checks.criteria or by_type[self._task.task_type or "code"]
        self.progress.unusable_verdicts = 0
        question = prompts.spec_gate(self._task.text, criteria, self._answer.output or "")
        return self._ask("spec", question, verifiers)

    def _after_unusable_verdict(self, verifier: str, fault: str) -> Ending | Again:
        """It is the verifier's failure, so it costs the answer's author nothing."""
        self.progress.unusable_verdicts += 1
        if self.progress.unusable_verdicts > 1:
            return self._unverified(verifier, f"the verifier's reply was unusable: {fault}")
        self._note("error", verifier, f"unusable verdict: {fault}")
        call = self._turn.call
        others_first = sorted(call.chain, key=lambda rung: str(rung) == verifier)
        return self._ask("spec", prompts.ask_again(call.text, fault), others_first)

    def _after_rejection(self, judgement: Judgement) -> Ending | Again:
        progress = self.progress
        if self._out_of_iterations:
            issues = one_line("; ".join(judgement.issues) or judgement.summary or "", 600)
            tries = f"{progress.iterations} iteration{'s' * (progress.iterations > 1)}"
            return self._end("failed", f"it did not pass verification in {tries}: {issues}")
        chain = list(dict.fromkeys([Rung.parse(self._answer.model), *progress.chain]))
        progress.failures_in_a_row += 1
        if progress.failures_in_a_row >= _FAILURES_TO_ESCALATE:
            # With nothing higher set up, the same model gets the iterations that are left.
            chain = list(dict.fromkeys([*self._escalate(), chain[0]]))
        return self._work(
            prompts.retry(self._task.text, self._answer.output or "", judgement), chain
        )

    def _after_block(self, why: str) -> Ending | Again:
        self._note("error", self._answer.model, why)
        if self._out_of_iterations or not (chain := self._escalate()):
            return self._end("failed", why)
        return self._work(prompts.take_over(self._task.text, why), chain)

    def _without_an_answer(self, ending: Ending) -> Ending:
        result, progress = ending.result, self.progress
        if progress.answer:
            why = self._obstacle or f"{self._answer.model} did not pass verification"
            result.error = "; ".join(filter(None, [why, result.error]))
            result.output = self._answer.output
            self._note("error", result.use_model or result.model, result.error)
            if ending.status == "handed_back" and not result.use_model:  # nothing higher is set up
                ending = replace(ending, status="failed")
        if progress.checks:
            result.details = result.details | {"verification": progress.report()}
        return ending

    @property
    def _obstacle(self) -> str | None:
        return obstacle(self._answer.agent_status, self._answer.model)

    @property
    def _out_of_iterations(self) -> bool:
        checks = self.progress.checks
        return checks is not None and self.progress.iterations >= checks.max_iterations

    def _escalate(self) -> list[Rung]:
        progress = self.progress
        progress.ladder = self._choices.ladder_above(
            Rung.parse(self._answer.model), progress.ladder
        )
        progress.failures_in_a_row, progress.escalating = 0, True
        if self._task.job and self._task.job.writes:  # a higher rung could only answer in prose
            return []
        return self._choices.chain_up(progress.ladder)

    def _work(self, text: str, chain: list[Rung]) -> Again:
        self.progress.stage = "work"
        call = self._task.model_copy(update={"text": text, "chain": chain})
        return Again(call, self.progress.stored(), f"iteration {self.progress.iterations + 1}")

    def _ask(self, stage: Stage, question: str, chain: list[Rung]) -> Again:
        self.progress.stage = stage
        call = Call(
            model=VERIFIER,
            chain=chain,
            text=question,
            system=self._choices.router.roles[VERIFIER].prompt,
            max_tokens=_VERDICT_TOKENS,
            effort="low",  # or a thinking model spends the token limit before it gives a verdict
        )
        doing = f"{stage} check of iteration {self.progress.iterations}"
        return Again(call, self.progress.stored(), doing)

    def _unverified(self, verifier: str, why: str) -> Ending:
        self._note("error", verifier, why)
        self._answer.concerns.append(f"Not verified: {why}.")
        return self._end("succeeded")

    def _end(self, status: StepStatus, error: str | None = None) -> Ending:
        progress, result = self.progress, self._answer.model_copy(deep=True)
        result.error = error
        if progress.checks:
            result.details["verification"] = progress.report()
        elif progress.escalated_from:
            result.notes.append(f"{progress.escalated_from} was blocked, so this was escalated.")
        afresh = Again(self._task, progress.model_dump(include={"checks", "builds_on"}))
        return Ending(status, result, resume_at=afresh if progress.history or error else None)

    def _note(self, event: Event, model: str, detail: str, **facts: Any) -> None:
        iteration = self.progress.iterations
        entry = Entry(iteration=iteration, event=event, model=model, detail=detail, **facts)
        self.progress.history.append(entry)

    def _note_verdict(self, stage: Event, verifier: str, judgement: Judgement) -> None:
        facts = judgement.model_dump(include={"passed", "confidence", "issues", "evidence"})
        self._note(stage, verifier, judgement.summary or "", judged=self._answer.model, **facts)
