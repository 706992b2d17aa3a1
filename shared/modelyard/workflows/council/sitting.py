"""What a council is asked, and on what terms. It is the run's input."""

from abc import ABC, abstractmethod
from typing import ClassVar

from pydantic import BaseModel

from modelyard.runs.model import StepSpec
from modelyard.workflows.council.clock import Clock, Stage
from modelyard.workflows.council.evidence import Exhibit
from modelyard.workflows.council.minutes import Minutes, failures_of
from modelyard.workflows.council.replies import Unreadable
from modelyard.workflows.council.seating import Panel
from modelyard.workflows.council.speeches import Speech, call_to


class Sitting(BaseModel, ABC):
    # Whether another model takes the chair from one whose reply could not be repaired.
    replaces_unreadable_chairman: ClassVar[bool]

    id: str
    panel: Panel
    clock: Clock
    max_tokens: int
    evidence: list[Exhibit]
    # What each member is sent for its draft.
    system: str = ""
    prompt: str = ""

    @abstractmethod
    def limit_s(self, stage: Stage, age_s: float) -> float: ...

    @abstractmethod
    def charge(self, minutes: Minutes) -> str:
        """What the chairman is told to produce."""

    @abstractmethod
    def read(self, chairman: Speech) -> object:
        """Raises `Unreadable` if the chairman has not produced it."""

    def member_steps(self, after: tuple[str, ...] = ()) -> list[StepSpec]:
        """A review waits only for the others' drafts, so a slow member is waited for once."""
        seats = dict(enumerate(self.panel.members, 1))
        drafts = [
            StepSpec(f"draft-{number}", call_to(seat, self.max_tokens), seat.name, after)
            for number, seat in seats.items()
        ]
        reviews = [
            StepSpec(
                f"review-{number}",
                call_to(seat, self.max_tokens),
                seat.name,
                needs=[*after, *(f"draft-{other}" for other in seats if other != number)],
                after_any=True,
                state={"own_draft": f"draft-{number}"},
            )
            for number, seat in seats.items()
        ]
        return [*drafts, *reviews] if len(seats) > 1 else drafts

    def fault_in(self, chairman: Speech) -> str | None:
        """Why a reply that was given cannot be used."""
        try:
            if chairman.status == "ok":
                self.read(chairman)
        except Unreadable as fault:
            return str(fault)
        return None

    def presiding(self, minutes: Minutes) -> Speech | None:
        """The chairman's reply that stands."""
        answers = (each for each in minutes.chair_calls if each.status == "ok")
        return next((each for each in answers if not self.fault_in(each)), None)

    def notes(self, minutes: Minutes, stopped: str | None) -> list[str]:
        """Every way in which the sitting fell short of its tier."""
        notes = [*self.panel.notes, *minutes.shortfalls()]
        if stopped:
            how = "was cancelled" if stopped == "cancelled" else "passed its deadline"
            notes.insert(0, f"The run {how} before it concluded.")
        presiding, named = self.presiding(minutes), self.panel.chairman.name
        notes += failures_of(minutes.chair_calls, "conclusion")
        for each in minutes.chair_calls:
            repaired = presiding and presiding.member == each.member
            if (fault := self.fault_in(each)) and not repaired:
                notes.append(f"The conclusion of {each.member} is unreadable: {fault}.")
        if presiding and presiding.member != named:
            notes.append(f"{presiding.member} chaired in place of {named}.")
        if presiding and presiding.step.result.cut_short:
            notes.append("The chairman's answer stopped at its token limit.")
        if minutes.drafts and not (minutes.chair_calls or stopped):
            notes.append("No time was left for a chairman.")
        return list(dict.fromkeys(notes))
