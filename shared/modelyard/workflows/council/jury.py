"""A council that decides yes or no: the members vote, and the chairman rules."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.json_replies import (
    UnusableReply,
    Vote,
    finished_text,
    number_in,
    own_object,
    text_in,
    vote_in,
)

Votes = Mapping[str, Vote]

JUROR_INSTRUCTIONS = """\
You sit on a jury that must approve or reject what the user puts to it; for a question, approved \
means yes. Give your reasons, then end with JSON: {"verdict": "approved" or "rejected"}"""
_RULE = """\
Approve or reject what the request puts forward, on the strength of the arguments. Reply with \
JSON alone: {"verdict": "approved" or "rejected", "confidence": 0 to 1, "rationale": "..."}"""


class Ruling(BaseModel):
    """The chairman's decision to approve or reject."""

    verdict: Vote
    confidence: float
    rationale: str


class JuryVerdict(Ruling):
    """The chairman's ruling, with the members' votes and how divided they were."""

    verdict_type: Literal["binary", "tie_breaker"]
    votes: dict[str, Vote]
    deadlocked: bool
    borda_spread: float | None
    dissent: str | None


def read_ruling(reply: str, shown: str) -> Ruling:
    found = own_object(reply, "verdict", shown)
    verdict, confidence = vote_in(found["verdict"]), number_in(found.get("confidence"), 0, 1)
    if verdict is None:
        raise UnusableReply('its "verdict" is neither "approved" nor "rejected"')
    if confidence is None:
        raise UnusableReply('its "confidence" is not a number from 0 to 1')
    return Ruling(verdict=verdict, confidence=confidence, rationale=text_in(found.get("rationale")))


def votes_in(council: CouncilState, shown: str) -> dict[str, Vote]:
    votes = {}
    for draft in council.drafts:
        with suppress(UnusableReply):
            found = own_object(finished_text(draft.step.result), "verdict", shown)
            if vote := vote_in(found["verdict"]):
                votes[draft.member] = vote
    return votes


def is_split(votes: Votes) -> bool:
    counts = Counter(votes.values())
    return counts["approved"] == counts["rejected"] > 0


def describe_votes(votes: Votes) -> str:
    cast = ", ".join(f"{member} {vote}" for member, vote in votes.items())
    return f"The members voted: {cast}." if votes else "No member cast a vote."


def chairman_instructions(tie_breaker: bool, votes: Votes, council: CouncilState) -> str:
    parts = [describe_votes(votes)]
    if tie_breaker or is_split(votes):
        best = ", ".join(each.model for each in council.rankings[:3])
        leaders = f"The top drafts are by {best}. " if council.peer_review else ""
        parts.append(f"{leaders}Yours is the deciding vote.")
    return " ".join([*parts, _RULE])


def verdict_of(
    ruling: Ruling, tie_breaker: bool, votes: Votes, council: CouncilState, dissent: str | None
) -> JuryVerdict:
    scores = [each.borda_score for each in council.rankings if each.borda_score is not None]
    return JuryVerdict(
        **ruling.model_dump(),
        verdict_type="tie_breaker" if tie_breaker or is_split(votes) else "binary",
        votes=dict(votes),
        deadlocked=is_split(votes),
        borda_spread=round(max(scores) - min(scores), 3) if scores else None,
        dissent=dissent,
    )
