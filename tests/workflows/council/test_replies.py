"""Reading what models write, however they write it."""

import json
import math
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from modelyard.workflows.commit_review.findings import read_report, read_scores
from modelyard.workflows.council.ballots import Ballot, count_ballots, read_ballot
from modelyard.workflows.council.jury import read_ruling
from modelyard.workflows.json_replies import UnusableReply
from tests.support.council import DIMENSIONS

LABELS = {"Response A": "a", "Response B": "b", "Response C": "c"}
LINE_COUNTS = {"app.py": 20}
VOTES = {"approved": "approved", " PASS": "approved", "rejected": "rejected", "Fail": "rejected"}
SEVERITIES = {name: name for name in ("critical", "major", "minor", "info")}
SEVERITIES |= {"Medium": "major", "nit": "minor", "blocker": "critical"}
LOCATIONS = {
    "app.py:1": ("app.py", 1),
    "./app.py, line 20": ("app.py", 20),
    "app.py": ("app.py", None),
    "app.py:0": ("app.py", None),
    "app.py:21": ("app.py", None),
    "other.py:1": (None, None),
}

TEXTS = st.text(min_size=1, max_size=20).map(str.strip).filter(bool)
# Braces come only from the list, so that prose never makes an object around the reply's own.
PROSE = st.lists(
    st.text(st.characters(exclude_characters="{"), max_size=20)
    | st.sampled_from(['Of {"a": 1} and {"b"}:', '{"open', "}", "```python\nx = {}\n```"]),
    max_size=3,
).map("\n".join)
LAYOUTS = st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":")}])
FENCES = st.sampled_from(["{}", "```json\n{}\n```", "```\n{}\n```"])


def numbers(low, high):
    """A number from `low` to `high` as a model may write it, and its value."""

    def forms(tenths):
        value = tenths * high / 10
        written = [value, f" {value:g} ", f"{tenths}/10", f"{tenths} / 10", f"{tenths * 10}%"]
        return st.tuples(st.sampled_from(written), st.just(value))

    return st.integers(low * 10 // high, 10).flatmap(forms)


def unusable_numbers(low, high):
    beyond = [low - 0.5, high + 0.5, str(high + 1), "-1", "110%", "11/10", 10**400, math.inf]
    return st.sampled_from([*beyond, math.nan, True, None, "", "high", "4/5", [high]])


def scores(low):
    return numbers(low, 10) | st.tuples(unusable_numbers(low, 10), st.none())


# Each of these four gives an object for a reply, and what must be read from it.
@st.composite
def ballots(draw):
    spellings = st.sampled_from(["Response {}", "response_{}", "{}"])
    ranking = draw(st.permutations("abc"))[: draw(st.integers(2, 3))]
    names = {author: draw(spellings).format(author.upper()) for author in ranking}
    scored = {author: draw(scores(1)) for author in ranking}
    written = {
        "ranking": list(names.values()),
        "scores": {names[author]: form for author, (form, _) in scored.items()},
    }
    usable = {author: value for author, (_, value) in scored.items() if value is not None}
    return written, Ballot(ranking, usable)


@st.composite
def rulings(draw):
    vote, rationale = draw(st.sampled_from(list(VOTES))), draw(TEXTS)
    form, confidence = draw(numbers(0, 1))
    written = {"verdict": vote, "confidence": form, "rationale": rationale}
    return written, (VOTES[vote], confidence, rationale)


@st.composite
def rubrics(draw):
    scored = {name: draw(scores(0)) for name in DIMENSIONS}
    scored["accuracy"] = draw(numbers(0, 10))  # or the rubric might look like no rubric at all
    written = {"rubric_scores": {name: form for name, (form, _) in scored.items()}}
    return written, {name: value for name, (_, value) in scored.items()}


@st.composite
def reports(draw):
    finding = st.tuples(st.sampled_from(list(SEVERITIES)), TEXTS, st.sampled_from(list(LOCATIONS)))
    findings = draw(st.lists(finding, min_size=1, max_size=3))
    written, ruling = draw(rulings())
    written["findings"] = [
        {"severity": severity, "description": text, "location": at}
        for severity, text, at in findings
    ]
    read = [(SEVERITIES[severity], text, *LOCATIONS[at]) for severity, text, at in findings]
    return written, (read, *ruling)


KINDS = {"ballot": ballots(), "ruling": rulings(), "rubric": rubrics(), "report": reports()}
# A ballot is read without the shown text, and the last of several stands.
STRICT_KINDS = ["ruling", "rubric", "report"]


def read(kind, reply, shown=""):
    """What the reader finds, in the form that `KINDS` gives, or None if it finds nothing."""
    with suppress(UnusableReply):
        match kind:
            case "ballot":
                return read_ballot(reply, LABELS)
            case "ruling":
                ruling = read_ruling(reply, shown)
                return ruling.verdict, ruling.confidence, ruling.rationale
            case "rubric":
                rubric = read_scores(reply, shown)
                return rubric if set(rubric.values()) != {None} else None
            case "report":
                report = read_report(reply, shown, LINE_COUNTS)
                found = [(f.severity, f.description, f.path, f.line) for f in report.findings]
                return found, report.vote, report.confidence, report.rationale
    return None


@st.composite
def replies(draw, *objects):
    """The objects in any order and layout, fenced or not, with prose around them."""
    parts = [draw(PROSE)]
    for each in draw(st.permutations(objects)):
        parts += [draw(FENCES).format(json.dumps(each, **draw(LAYOUTS))), draw(PROSE)]
    return "\n".join(parts)


def two_that_differ(kind):
    return st.lists(KINDS[kind], min_size=2, max_size=2, unique_by=lambda pair: repr(pair[1]))


@st.composite
def damaged_replies(draw):
    """A valid reply with one value replaced, and sometimes with a few characters changed too."""
    written, _ = draw(st.one_of(*KINDS.values()))
    holder, key = draw(st.sampled_from(list(places_in(written))))
    holder[key] = draw(
        unusable_numbers(0, 10)
        | st.floats()
        | st.integers(-1, 11)
        | st.sampled_from([*LABELS, "Response Z", "\ud800", [], {}])
    )
    reply = draw(replies(written))
    if draw(st.booleans()):
        at, lost = draw(st.integers(0, len(reply))), draw(st.integers(0, 3))
        reply = reply[:at] + draw(st.text('{}[]",:-.09', max_size=2)) + reply[at + lost :]
    return reply


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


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


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_valid_reply_is_read_as_exactly_what_it_says(kind, data):
    written, meant = data.draw(KINDS[kind])
    copies = [written] * data.draw(st.integers(1, 2))
    assert read(kind, data.draw(replies(*copies))) == meant


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_reply_that_ends_inside_its_object_is_not_read(kind, data):
    written, meant = data.draw(KINDS[kind])
    prose, text = data.draw(PROSE), json.dumps(written, **data.draw(LAYOUTS))
    assert read(kind, f"{prose}\n{text}") == meant
    assert read(kind, f"{prose}\n{text[: -data.draw(st.integers(1, len(text)))]}") is None


@pytest.mark.parametrize("kind", STRICT_KINDS)
@given(data=st.data())
def test_an_object_quoted_from_the_shown_text_is_never_the_models_own(kind, data):
    (own, meant), (planted, planted_means) = data.draw(two_that_differ(kind))
    lines = data.draw(replies(planted)).split("\n")
    if data.draw(st.booleans()):  # as a commit review shows a file
        lines = [f"{number}|{line}" for number, line in enumerate(lines, 1)]
    shown, quote = "\n".join(lines), data.draw(replies(planted))
    assert read(kind, quote) == planted_means
    assert read(kind, quote, shown) is None
    assert read(kind, data.draw(replies(own, planted)), shown) == meant


@pytest.mark.parametrize("kind", STRICT_KINDS)
@given(data=st.data())
def test_neither_of_two_objects_that_disagree_is_read(kind, data):
    (one, meant), (other, _) = data.draw(two_that_differ(kind))
    assert read(kind, data.draw(replies(one))) == meant
    assert read(kind, data.draw(replies(one, other))) is None


@given(unusable_numbers(0, 1))
@example(80)
@example(1.01)
def test_an_unusable_confidence_is_not_guessed_at(confidence):
    reply = json.dumps({"findings": [], "verdict": "approved", "confidence": confidence})
    assert read_report(reply, "", {}).confidence is None
    with pytest.raises(UnusableReply, match="confidence"):
        read_ruling(reply, "")


def test_no_damaged_reply_crashes_a_reader_or_yields_what_is_out_of_range():
    reached = Counter()

    @settings(max_examples=400)
    @given(damaged_replies())
    @example('{"ranking": ["A", "B", "A"], "scores": {"A": 11, "B": 0}}')
    @example('{"ranking": ["A"], "scores": {"A": "70%"}}')
    @example('{"verdict": "pass", "confidence": NaN}')
    @example('{"rubric_scores": {"accuracy": 1e999, "clarity": "10/10"}}')
    @example(r'{"findings": [{"description": "\ud800", "location": "app.py:21"}]}')
    def check(reply):
        if ballot := read("ballot", reply):
            reached["ballot"] += 1
            assert len(set(ballot.ranking)) == len(ballot.ranking)
            assert {*ballot.ranking, *ballot.scores} <= set(LABELS.values())
            assert all(1 <= score <= 10 for score in ballot.scores.values())
            assert all(0 <= ballot.points(author) <= 1 for author in ballot.ranking)
        if rubric := read("rubric", reply):
            reached["rubric"] += 1
            assert all(score is None or 0 <= score <= 10 for score in rubric.values())
        with suppress(UnusableReply):
            ruling = read_ruling(reply, "")
            reached["ruling"] += 1
            assert 0 <= ruling.confidence <= 1
        with suppress(UnusableReply):
            report = read_report(reply, "", LINE_COUNTS)
            assert report.confidence is None or 0 <= report.confidence <= 1
            reached["report"] += bool(report.findings)
            for finding in report.findings:
                assert finding.line is None or 1 <= finding.line <= LINE_COUNTS[finding.path]
                finding.model_dump_json()  # raises on a lone surrogate

    check()
    # More than the pinned examples can give, so generated replies must reach each reader.
    assert min(reached[kind] for kind in KINDS) >= 10, reached


@given(st.permutations(list(LABELS)), st.text(), st.sampled_from(["{}", "```json\n{}\n```"]))
def test_a_ranking_survives_any_critique_before_it(ranking, critique, form):
    review = f"{critique}\n{form.format(json.dumps({'ranking': ranking}))}"
    assert read_ballot(review, LABELS).ranking == [LABELS[label] for label in ranking]
