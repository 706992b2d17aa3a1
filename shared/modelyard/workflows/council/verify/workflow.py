"""A verification: the council's three stages, after a reading and a screening if they are due."""

from collections.abc import Sequence

import structlog

from modelyard.gateway.calls import Attempt
from modelyard.providers.messages import Prompt
from modelyard.repos.jobs import Place
from modelyard.repos.snapshot import Snapshot, SnapshotOrder
from modelyard.runs.model import Json, SettledStep, StepSpec
from modelyard.runs.workflow import Briefing, Conclusion, Ending, Turn
from modelyard.workflows.council.deliberation import Deliberation, timed
from modelyard.workflows.council.minutes import Minutes
from modelyard.workflows.council.speeches import call_to
from modelyard.workflows.council.verify.case import Case
from modelyard.workflows.council.verify.conclusion import SummingUp
from modelyard.workflows.council.verify.dossier import compile_dossier
from modelyard.workflows.council.verify.prompts import SCREENERS_CHARGE
from modelyard.workflows.plan_repo import chore_call

KIND = "verify"

_READ, _SCREEN = "snapshot", "screen"
_SCREENING_TOKENS = 2048
# Of what a draft may take, so that a slow screener leaves the council its time.
_SCREENING_SHARE = 0.25

log = structlog.get_logger()


def reading_step(order: SnapshotOrder, place: Place) -> StepSpec:
    """For a snapshot that did not come in the request, and is read on a worker."""
    return StepSpec(_READ, chore_call(_READ, place, order.model_dump_json()), "Read the commit")


def hearing_steps(case: Case, minutes: Minutes) -> list[StepSpec]:
    """What follows the snapshot. A refused case has no steps, but is a run so as to be audited."""
    screening = case.screening(minutes)
    if case.dossier.refusal or (screening and screening.settles_it):
        return []
    after = tuple(step.id for step in minutes.steps if step.id == _READ)
    if case.screener and not (case.unscreenable or minutes.calls(_SCREEN)):
        call = call_to(case.screener, _SCREENING_TOKENS)
        return [StepSpec(_SCREEN, call, case.screener.name, after)]
    return case.member_steps(after)


class Verify(Deliberation[Case]):
    def sitting(self, input: Json, steps: Sequence[SettledStep]) -> Case:
        read = next((step.result.details for step in steps if step.id == _READ), {})
        return Case.model_validate(input | read)

    def brief(self, turn: Turn) -> Briefing | Ending:
        if turn.step_id == _READ:
            return Briefing(turn.call, Prompt(turn.call.text))
        if turn.step_id == _SCREEN:
            case = self.sitting(turn.input, turn.needed)
            limit_s = case.limit_s("draft", turn.age_s) * _SCREENING_SHARE
            return timed(turn, Prompt(case.prompt, SCREENERS_CHARGE), limit_s)
        return super().brief(turn)

    def judge(self, turn: Turn, ending: Ending, attempt: Attempt | None) -> Ending:
        if turn.step_id == _READ:
            return _with_dossier(ending, self.sitting(turn.input, ()))
        return super().judge(turn, ending, attempt)

    def next_steps(self, sitting: Case, minutes: Minutes, age_s: float) -> list[StepSpec]:
        if minutes.draft_calls:
            return super().next_steps(sitting, minutes, age_s)
        return hearing_steps(sitting, minutes)

    def conclude(
        self, sitting: Case, minutes: Minutes, age_s: float, stopped: str | None
    ) -> Conclusion:
        if screening := sitting.screening(minutes):
            log.info("screening", run=sitting.id, mode=screening.mode, decision=screening.decision)
        return SummingUp(sitting, minutes, age_s, stopped).conclusion()


def _with_dossier(ending: Ending, case: Case) -> Ending:
    """The reading's details become the fields of the case that a request would have filled."""
    read = ending.result
    if read.output is None:
        snapshot = Snapshot(failure=read.error or "no worker read the commit")
    else:
        snapshot = Snapshot.model_validate_json(read.output)
    dossier, prompt = compile_dossier(snapshot, case.scope, case.evidence)
    details = {"dossier": dossier.model_dump(mode="json"), "prompt": prompt}
    summary = read.output and f"Read {len(snapshot.files)} files."
    result = read.model_copy(update={"details": details, "output": summary, "prompt": None})
    return Ending("failed" if summary is None else "succeeded", result)
