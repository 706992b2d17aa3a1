"""Find the members who disagreed, and why. It is read from their replies, and costs no call."""

from collections.abc import Iterator
from itertools import chain, islice
from statistics import median

from pydantic import BaseModel

from modelyard.base.text import one_line
from modelyard.workflows.council.jury import Votes
from modelyard.workflows.council.responses import MemberResponse
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.json_replies import Vote, prose_of

_SHOWN = 3
_ARGUMENT_CHARS = 600
# In points out of ten, below the median of the other reviewers.
_WELL_BELOW = 3


class Dissent(BaseModel):
    """A member's minority position, with the argument that it gave."""

    model: str
    position: str
    argument: str

    def __str__(self) -> str:
        return f"{self.model} {self.position}: {self.argument}"


def find_dissent(council: CouncilState, votes: Votes, decision: Vote | None) -> list[Dissent]:
    """The first few dissents: outvoted members, then reviewers with unusually low scores."""
    return list(islice(chain(_outvoted(council, votes, decision), _low_scores(council)), _SHOWN))


def why_none(council: CouncilState) -> str:
    if council.peer_review:
        return "No outlier: no reviewer scored a draft well below the others."
    return "No peer review ran, so there are no scores to dissent from."


def _outvoted(council: CouncilState, votes: Votes, decision: Vote | None) -> Iterator[Dissent]:
    cast = list(votes.values())
    prevailing = decision or max(cast, key=cast.count, default=None)
    for draft in council.drafts:
        if (vote := votes.get(draft.member)) and vote != prevailing:
            yield _dissent(draft, f"voted {vote}", prose_of(draft.text))


def _low_scores(council: CouncilState) -> Iterator[Dissent]:
    scored = [(each.response, each.ballot.scores) for each in council.reviews if each.ballot]
    found = []
    for review, scores in scored:
        for label, author in review.meta.labels.items():
            others = [each[author] for by, each in scored if by is not review and author in each]
            if author in scores and others and scores[author] <= median(others) - _WELL_BELOW:
                position = (
                    f"scored the draft of {author} ({label}) {scores[author]:g}, "
                    f"against {median(others):g} from the others"
                )
                gap = median(others) - scores[author]
                found.append((gap, _dissent(review, position, _passage(review.text, label))))
    return (dissent for _, dissent in sorted(found, key=lambda pair: -pair[0]))


def _passage(review: str, label: str) -> str:
    """The critique from where it takes up `label`, or all of it."""
    critique = prose_of(review)
    paragraphs = critique.split("\n\n")
    start = next((at for at, each in enumerate(paragraphs) if label in each[:40]), None)
    if start is None:
        return critique[max(critique.find(label), 0) :]
    is_a_heading = len(paragraphs[start]) < 2 * len(label)
    count = 2 if is_a_heading else 1
    return " ".join(paragraphs[start : start + count])


def _dissent(response: MemberResponse, position: str, argument: str) -> Dissent:
    shown = one_line(argument or response.text, _ARGUMENT_CHARS)
    return Dissent(model=response.member, position=position, argument=shown)
