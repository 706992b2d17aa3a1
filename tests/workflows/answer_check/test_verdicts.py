import json
import math
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from modelyard.catalog.chains import family_of
from modelyard.catalog.load import build_catalog
from modelyard.domain.rungs import Rung
from modelyard.workflows.answer_check.verdicts import Judgement, check_evidence, read_judgement
from modelyard.workflows.json_replies import UnusableReply

VERDICT = json.dumps({"passed": True, "confidence": "0.8", "issues": None, "evidence": "x = {1}"})

TEXTS = st.text(max_size=20)
VERDICTS = st.fixed_dictionaries(
    {
        "passed": st.booleans(),
        "confidence": st.integers(0, 100).map(lambda percent: percent / 100),
        "summary": st.none() | TEXTS,
        **dict.fromkeys(["issues", "suggestions", "evidence"], st.lists(TEXTS, max_size=2)),
    }
)
# Braces come only from the list, so that prose never makes an object around the verdict.
PROSE = st.lists(
    st.text(st.characters(exclude_characters="{"), max_size=20)
    | st.sampled_from(['Of {"a": 1} and {"b"}:', '{"open', "}", "```python\nx = {}\n```"]),
    max_size=3,
).map("\n".join)
LAYOUTS = st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":")}, {"sort_keys": True}])
FENCES = st.sampled_from(["{}", "```json\n{}\n```", "```\n{}\n```"])
ODD_VALUES = st.sampled_from(
    [-0.1, 1.1, 80, 1, 10**400, math.nan, math.inf, "80%", "1e-1", "true", "\ud800", None, [], {}]
)
# Three of these are long enough to count as evidence, and none holds a "#".
WORDS = st.text("abc(){}=:+", min_size=4, max_size=8)
SPACES = st.sampled_from([" ", "  ", "\n", "\r\n\t"])


@st.composite
def replies(draw, *objects):
    """The objects in any order and layout, fenced or not, with prose around them."""
    parts = [draw(PROSE)]
    for each in draw(st.permutations(objects)):
        parts += [draw(FENCES).format(json.dumps(each, **draw(LAYOUTS))), draw(PROSE)]
    return "\n".join(parts)


@st.composite
def damaged_replies(draw):
    """A valid reply with one value replaced, and sometimes with a few characters changed too."""
    verdict = draw(VERDICTS)
    verdict[draw(st.sampled_from(list(verdict)))] = draw(ODD_VALUES)
    reply = draw(replies(verdict))
    if draw(st.booleans()):
        at, lost = draw(st.integers(0, len(reply))), draw(st.integers(0, 3))
        reply = reply[:at] + draw(st.text('{}[]",:-.09', max_size=2)) + reply[at + lost :]
    return reply


@st.composite
def outputs_and_quotes(draw):
    """An output, and a part of it that is spaced differently and may be wrapped."""

    def spaced(words):
        return "".join(word + draw(SPACES) for word in words).strip()

    quoted, others = draw(st.lists(WORDS, min_size=3, max_size=5)), st.lists(WORDS, max_size=3)
    wrapping = draw(st.sampled_from(["{}", "`{}`", '"{}"', "\u201c{}\u201d"]))
    return spaced([*draw(others), *quoted, *draw(others)]), wrapping.format(spaced(quoted))


def passing(*evidence):
    return Judgement(passed=True, confidence=1, evidence=list(evidence))


@pytest.mark.parametrize(
    "form", ["{}", "```json\n{}\n```", 'Of {{"a": 1}} and {{"b"}}:\n{}\nDone.']
)
def test_a_verdict_is_found_wherever_the_verifier_puts_it(form):
    judgement = read_judgement(form.format(VERDICT), "")
    assert (judgement.passed, judgement.confidence, judgement.evidence) == (True, 0.8, ["x = {1}"])


def test_verdicts_that_disagree_are_no_verdict():
    with pytest.raises(UnusableReply, match="disagree"):
        read_judgement(f'{{"passed": false, "confidence": 1}} {VERDICT}', "")


@pytest.mark.parametrize("quote", ["if a:  return b", "`if a:\n return b`", "if a:\r\n\treturn b"])
def test_a_quote_may_differ_in_spacing_and_be_wrapped(quote):
    judgement = Judgement(passed=True, confidence=1, evidence=[quote])
    check_evidence(judgement, "if a:\n    return b\n")
    with pytest.raises(UnusableReply, match="not in the output"):
        check_evidence(judgement, "if a:\n    return c\n")


@given(VERDICTS, st.data())
def test_a_valid_verdict_is_read_as_exactly_what_it_says(verdict, data):
    confidence = data.draw(st.sampled_from([float, str]))(verdict["confidence"])
    copies = [verdict | {"confidence": confidence}] * data.draw(st.integers(1, 2))
    assert read_judgement(data.draw(replies(*copies)), "").model_dump() == verdict


@given(VERDICTS, PROSE, LAYOUTS, st.data())
def test_a_reply_that_ends_inside_its_verdict_is_refused(verdict, prose, layout, data):
    text = json.dumps(verdict, **layout)
    assert read_judgement(f"{prose}\n{text}", "").model_dump() == verdict
    with pytest.raises(UnusableReply, match="no JSON object"):
        read_judgement(f"{prose}\n{text[: -data.draw(st.integers(1, len(text)))]}", "")


@given(VERDICTS, VERDICTS, st.data())
def test_a_verdict_quoted_from_the_output_is_never_the_verifiers_own(own, planted, data):
    planted["passed"] = not own["passed"]
    output, quote = data.draw(replies(planted)), data.draw(replies(planted))
    assert read_judgement(quote, "").model_dump() == planted
    with pytest.raises(UnusableReply, match="no JSON object"):
        read_judgement(quote, output)
    assert read_judgement(data.draw(replies(own, planted)), output).model_dump() == own


@given(VERDICTS, VERDICTS, st.data())
def test_a_pass_and_a_fail_in_one_reply_are_refused_in_any_order(one, other, data):
    reply = data.draw(replies(one | {"passed": True}, other | {"passed": False}))
    with pytest.raises(UnusableReply, match="disagree"):
        read_judgement(reply, "")


@pytest.mark.parametrize("passed", ["true", "yes", 1, 0, None])
def test_only_true_and_false_are_verdicts(passed):
    with pytest.raises(UnusableReply, match="passed"):
        read_judgement(json.dumps({"passed": passed, "confidence": 1}), "")


def test_a_damaged_reply_is_refused_or_read_within_range():
    reached = Counter()

    @settings(max_examples=200)
    @given(damaged_replies())
    @example('{"passed": true, "confidence": 80}')
    @example('{"passed": true, "confidence": -0.1}')
    @example('{"passed": true, "confidence": NaN}')
    @example(r'{"passed": false, "confidence": 1, "issues": ["\ud800", {"line": 3}]}')
    def check(reply):
        reached["tried"] += 1
        with suppress(UnusableReply):
            judgement = read_judgement(reply, "")
            reached["read"] += 1
            assert 0 <= judgement.confidence <= 1
            judgement.model_dump_json()  # raises on a lone surrogate

    check()
    # More than the pinned examples can give, so generated replies must be both read and refused.
    assert 10 <= reached["read"] <= reached["tried"] - 10, reached


@given(outputs_and_quotes(), st.integers(0, 60))
@example(("def add(a, b):\n    return a + b", "`return  a + b`"), 8)
@example(("42", "42"), 1)
def test_evidence_counts_only_if_all_of_it_is_in_the_output(output_and_quote, at):
    output, quote = output_and_quote
    check_evidence(passing(quote), output)
    invented = f"{quote[:at]}#{quote[at:]}"
    for evidence in ([invented], [quote, invented], [invented, quote]):
        with pytest.raises(UnusableReply, match="not in the output"):
            check_evidence(passing(*evidence), output)


@given(outputs_and_quotes(), st.lists(st.integers(0, 11), max_size=3))
@example(("def add(a, b):", ""), [])
@example(("def add(a, b):", ""), [0, 11])
def test_quotes_too_short_to_tell_outputs_apart_are_no_evidence(output_and_quote, lengths):
    output, _ = output_and_quote
    with pytest.raises(UnusableReply, match="without quoting"):
        check_evidence(passing(*(output[:length] for length in lengths)), output)


@pytest.mark.parametrize(
    "kin",
    [
        ["gemini:gemini-3.8-flash", "requesty:google/gemini-3.1-pro", "local:gemma3:4b"],
        ["copilot:o4-mini", "openrouter:openai/gpt-5.6", "local:gpt-oss:20b"],
        ["glm:glm-5.1", "requesty:zai/GLM-5.1"],
        ["local:phi4:14b", "local:microsoft/Phi-3-mini"],
    ],
)
def test_a_family_is_the_same_at_every_provider(kin):
    catalog = build_catalog({})
    (family,) = {family_of(catalog, Rung.parse(name)) for name in kin}
    assert family != family_of(catalog, Rung.parse("local:deepseek-r1-distill-qwen"))


@pytest.mark.parametrize("hiding", ['{{"result": {}}}', '{{"a": 1}}' * 300 + "{}"], ids=len)
def test_a_verdict_is_never_one_that_the_output_holds_however_deep(hiding):
    with pytest.raises(UnusableReply, match="no JSON object"):
        read_judgement(f"It says {VERDICT}, which is odd.", hiding.format(VERDICT))
