"""Label drafts for a blind review, read the ballot that comes back, and count the ballots."""

import json
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from string import ascii_uppercase
from typing import Any

from pydantic import BaseModel

from modelyard.workflows.json_replies import number_in, objects_in, text_in

_LABEL = re.compile(r"(?:response[ _]?)?([a-z])", re.IGNORECASE)
# The label must be all that the line says, bar a score: any more is a critique, not a ranking.
_LISTED = re.compile(
    r"^ *\d+[.)] *\**(response [a-z])\**(?: *[-:(] *(?:score:? *)?([\d.]+(?:/10)?)\)?)?\.? *$",
    re.IGNORECASE,
)
_ARRAY = re.compile(r'^ *\[ *"[\w ",]*] *$', re.MULTILINE)


@dataclass(frozen=True)
class Ballot:
    """One reviewer's ranking and scores, by the drafts' authors. Scores run from 1 to 10."""

    ranking: list[str]
    scores: dict[str, float]

    def points(self, author: str) -> float:
        """An author's Borda points, from 0 to 1. A draft ranked alone gets its score instead."""
        if (others := len(self.ranking) - 1) == 0:
            return self.scores[author] / 10
        return (others - self.ranking.index(author)) / others


class Ranking(BaseModel):
    """A draft's place once the ballots are counted. Its scores run from 0 to 1."""

    model: str
    rank: int
    borda_score: float | None
    average_position: float | None
    average_score: float | None
    vote_count: int


def assign_labels(authors: Sequence[str], seed: str) -> dict[str, str]:
    """Authors by label, in an order that is the same whenever `seed` is."""
    shuffled = random.Random(seed).sample(authors, len(authors))
    return {f"Response {ascii_uppercase[place]}": name for place, name in enumerate(shuffled)}


def read_ballot(review: str, labels: Mapping[str, str]) -> Ballot | None:
    """The ballot in a review, or None if it has none, which counts as an abstention."""
    for ranked, scored in _candidates(review):
        scores = {
            author: score
            for name, written in (scored.items() if isinstance(scored, dict) else ())
            if (author := _author(name, labels)) and (score := number_in(written, 1, 10))
        }
        named = (_author(name, labels) for name in (ranked if isinstance(ranked, list) else ()))
        ranking = list(dict.fromkeys(filter(None, named)))
        if not ranking and len(set(scores.values())) == len(scores):
            ranking = sorted(scores, key=lambda author: -scores[author])
        if len(ranking) > 1 or (ranking and ranking[0] in scores):
            return Ballot(ranking, scores)
    return None


def count_ballots(authors: Sequence[str], ballots: Sequence[Ballot]) -> list[Ranking]:
    """Rank the authors, best first: by Borda score, then by mean score, then by name."""
    rankings = [_ranking(author, ballots) for author in authors]
    rankings.sort(
        key=lambda each: (
            each.borda_score is None,
            -(each.borda_score or 0),
            -(each.average_score or 0),
            each.model,
        )
    )
    return [each.model_copy(update={"rank": rank}) for rank, each in enumerate(rankings, 1)]


def _candidates(review: str) -> Iterable[tuple[Any, Any]]:
    """Rankings with their scores: fenced JSON, bare JSON, then lists; of each, the last first."""
    for found in reversed(sorted(objects_in(review), key=lambda found: found.fenced)):  # noqa: C413
        yield found.value.get("ranking"), found.value.get("scores")
    for array in reversed(_ARRAY.findall(review)):
        with suppress(ValueError):
            yield json.loads(array), None

    listed: list[tuple[str, str]] = []
    for line in reversed(review.splitlines()):
        if item := _LISTED.match(line):
            listed.insert(0, (item[1], item[2]))
        elif listed and line.strip():
            break
    yield [name for name, _ in listed], dict(listed)


def _author(name: Any, labels: Mapping[str, str]) -> str | None:
    written = _LABEL.fullmatch(text_in(name))
    return labels.get(f"Response {written[1].upper()}") if written else None


def _ranking(author: str, ballots: Sequence[Ballot]) -> Ranking:
    votes = [ballot for ballot in ballots if author in ballot.ranking]
    return Ranking(
        model=author,
        rank=0,
        borda_score=_mean([ballot.points(author) for ballot in votes]),
        average_position=_mean([ballot.ranking.index(author) + 1 for ballot in votes]),
        average_score=_mean(
            [each.scores[author] / 10 for each in ballots if author in each.scores]
        ),
        vote_count=len(votes),
    )


def _mean(values: Sequence[float]) -> float | None:
    return round(fmean(values), 3) if values else None
