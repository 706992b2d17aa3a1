"""Reading what models write, however they write it."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.workflows.commit_review.findings import read_report, read_scores
from modelyard.workflows.council.ballots import Ballot, count_ballots, read_ballot
from modelyard.workflows.council.jury import read_ruling
from modelyard.workflows.json_replies import UnusableReply

LABELS = {"Response A": "a", "Response B": "b", "Response C": "c"}
KEYS = st.sampled_from(
    [
        *("ranking", "scores", "verdict", "confidence", "rationale", "findings", "severity"),
        *("description", "location", "evidence", "rubric_scores", "accuracy", *LABELS),
    ]
)
WORDS = st.sampled_from([*LABELS, "B", "approved", "minor", "app.py:1", "8/10", "\ud800"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 11) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
REPLIES = st.builds(
    lambda before, value, cut: (before + json.dumps(value))[:cut],
    st.text('{}[]":`\n 1.', max_size=8),
    st.dictionaries(KEYS, VALUES, max_size=5),
    st.none() | st.integers(0, 60),
)


@pytest.mark.parametrize(
    ("review", "ranking", "scores"),
    [
        ('```json\n{"ranking": ["B", "A"]}\n```\nNot {"ranking": ["A", "B"]}', "ba", {}),
        ('{"ranking": ["Response C", "Response Z", "response c", "Response A"]}', "ca", {}),
        (
            '{"ranking": ["A", "B"], "scores": {"A": "3", "B": "9/10", "C": 70}}',
            "ab",
            {"a": 3, "b": 9},
        ),
        ('{"scores": {"Response A": 4, "Response B": 6}}', "ba", {"a": 4, "b": 6}),
        ('My order:\n["Response C", "Response B"]', "cb", {}),
        (
            "1. Response A: too long\n\nRanking:\n1. **Response B** (8)\n2) Response A",
            "ba",
            {"b": 8},
        ),
        ('{"ranking": ["A"], "scores": {"A": 7}}', "a", {"a": 7}),
    ],
)
def test_a_ballot_is_read_from_each_form(review, ranking, scores):
    assert read_ballot(review, LABELS) == Ballot(list(ranking), scores)


@pytest.mark.parametrize(
    "review",
    [
        "",
        "I must decline to compare Response A with Response B.",
        "1. Response A is thorough.\n2. Response B is wrong.",
        '{"ranking": ["Response X", "Response Y"]}',
        '{"ranking": ["A"]}',
        '{"a": ' * 5000,
    ],
    ids=lambda review: review[:20],
)
def test_anything_else_abstains(review):
    assert read_ballot(review, LABELS) is None


def test_borda_scores_are_means_and_ties_go_to_the_score_and_then_the_name():
    ballots = [
        Ballot(["a", "b", "c"], {"a": 9, "b": 6}),
        Ballot(["c", "a"], {"c": 8, "a": 5}),
        Ballot(["d"], {"d": 6}),
    ]
    standings = count_ballots(["f", "e", "b", "a", "c", "d"], ballots)
    assert [(each.model, each.borda_score) for each in standings] == [
        ("d", 0.6),
        ("c", 0.5),
        ("a", 0.5),
        ("b", 0.5),
        ("e", None),
        ("f", None),
    ]
    third = standings[2]
    assert (third.rank, third.average_position, third.average_score, third.vote_count) == (
        3,
        1.5,
        0.7,
        2,
    )


def test_two_reports_that_differ_are_unreadable():
    with pytest.raises(UnusableReply, match="differ"):
        read_report('{"findings": [{"description": "Bad."}]} or {"findings": []}', "", {})


@given(REPLIES)
def test_no_reply_crashes_a_reader_or_yields_what_is_out_of_range(reply):
    if ballot := read_ballot(reply, LABELS):
        assert len(set(ballot.ranking)) == len(ballot.ranking)
        assert all(0 <= ballot.points(author) <= 1 for author in ballot.ranking)
    assert all(score is None or 0 <= score <= 10 for score in read_scores(reply, "").values())
    with suppress(UnusableReply):
        assert 0 <= read_ruling(reply, "").confidence <= 1
    with suppress(UnusableReply):
        assert all(
            each.model_dump_json() for each in read_report(reply, "", {"app.py": 1}).findings
        )


@given(st.permutations(list(LABELS)), st.text(), st.sampled_from(["{}", "```json\n{}\n```"]))
def test_a_ranking_survives_any_critique_before_it(ranking, critique, form):
    review = f"{critique}\n{form.format(json.dumps({'ranking': ranking}))}"
    assert read_ballot(review, LABELS).ranking == [LABELS[label] for label in ranking]
