"""What has happened at a council so far, read from its steps."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel

from modelyard.base.text import one_line
from modelyard.domain.runs import SettledStep
from modelyard.workflows.council.ballots import Ballot, Ranking, count_ballots, read_ballot
from modelyard.workflows.council.responses import MemberResponse, MemberStatus, stage_of


class FailedMember(BaseModel):
    """A member that gave no draft, and how its call failed."""

    model: str
    status: MemberStatus


@dataclass(frozen=True)
class PeerReview:
    """A member's review of the others' drafts, with its ballot if it held one."""

    response: MemberResponse
    ballot: Ballot | None


class CouncilState:
    """A council's steps, sorted into drafts, reviews and chairmen's calls.

    The `*_calls` lists include calls that failed; `drafts` and `reviews` hold only answers.
    """

    def __init__(self, steps: Sequence[SettledStep]) -> None:
        self.steps = steps
        self.draft_calls = self.calls("draft")
        self.drafts = [each for each in self.draft_calls if each.status == "ok"]
        self.authors = [draft.member for draft in self.drafts]
        # A review may be under way before its member's draft fails, but that member is out.
        self.review_calls = [each for each in self.calls("review") if each.member in self.authors]
        self.answered_steps = [
            each.step.id for each in (*self.drafts, *self.review_calls) if each.status == "ok"
        ]
        # A resumed run may have gained drafts that an earlier chairman never saw.
        self.chair_calls = [
            each for each in self.calls("chair") if each.meta.shown in (None, self.answered_steps)
        ]

    def calls(self, stage: str) -> list[MemberResponse]:
        return [
            MemberResponse.of(step)
            for step in self.steps
            if stage_of(step.id) == stage and step.status != "skipped"
        ]

    @cached_property
    def reviews(self) -> list[PeerReview]:
        return [
            PeerReview(each, None if each.cut_short else read_ballot(each.text, each.meta.labels))
            for each in self.review_calls
            if each.status == "ok"
        ]

    @cached_property
    def rankings(self) -> list[Ranking]:
        return count_ballots(self.authors, [each.ballot for each in self.reviews if each.ballot])

    @property
    def peer_review(self) -> bool:
        """Whether any review held a valid ballot."""
        return any(review.ballot for review in self.reviews)

    @property
    def ranked_drafts(self) -> list[MemberResponse]:
        return [self.drafts[self.authors.index(each.model)] for each in self.rankings]

    @property
    def failed_members(self) -> list[FailedMember]:
        return [
            FailedMember(model=each.member, status=each.status)
            for each in self.draft_calls
            if each.status != "ok"
        ]

    def warnings(self) -> list[str]:
        """All that went wrong in the first two stages, with the causes."""
        notes = failures_of(self.draft_calls, "draft")
        notes += [
            f"The draft of {each.member} stopped at its token limit."
            for each in self.drafts
            if each.cut_short
        ]
        finished = [each for each in self.review_calls if each.step.status != "cancelled"]
        notes += failures_of(finished, "review")
        notes += [
            f"The review of {each.response.member} held no valid ballot."
            for each in self.reviews
            if not each.ballot
        ]
        if self.drafts and not self.peer_review:
            notes.append("No draft was ranked by a peer, so this is unfiltered opinion.")
        return notes


def failures_of(calls: Sequence[MemberResponse], work: str) -> list[str]:
    """A sentence for each cause of failure, naming the members that it affected."""
    members_by_cause = defaultdict(list)
    for each in calls:
        if each.status != "ok":
            members_by_cause[f"{each.status}: {one_line(each.cause, 300)}"].append(each.member)
    return [
        f"{', '.join(members)} gave no {work} ({cause})."
        for cause, members in members_by_cause.items()
    ]
