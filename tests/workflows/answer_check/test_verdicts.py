import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.catalog.chains import family_of
from modelyard.catalog.load import build_catalog
from modelyard.domain.rungs import Rung
from modelyard.workflows.answer_check.verdicts import Judgement, check_evidence, read_judgement
from modelyard.workflows.json_replies import UnusableReply

VERDICT = json.dumps({"passed": True, "confidence": "0.8", "issues": None, "evidence": "x = {1}"})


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


@given(st.text(alphabet='{}[]":,\\ passedtrue01'), st.text(), st.lists(st.text()))
def test_any_reply_is_read_or_refused_and_accepted_quotes_are_real(reply, output, quotes):
    with suppress(UnusableReply):
        assert read_judgement(reply, output).passed in (True, False)
    with suppress(UnusableReply):
        check_evidence(Judgement(passed=True, confidence=1, evidence=quotes), output)
        letters = set(output) | set("`\"'\u201c\u201d")
        assert quotes
        assert all(set("".join(quote.split())) <= letters for quote in quotes)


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
