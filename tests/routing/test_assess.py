import subprocess
import sys
from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from modelyard.domain.tasks import DEFAULT_WEIGHTS, Features
from modelyard.routing.classifier.assess import assess
from modelyard.routing.classifier.score import complexity_of

CODE = "\n".join(f"def step_{n}(log):\n    return raft.replicate(log, {n})" for n in range(200))
LOGS = "\n".join(f"2025-03-01 10:00:{n % 60:02} distributed consensus round {n}" for n in range(99))


@pytest.mark.parametrize(
    ("prompt", "task_type", "role"),
    [
        ("write a README for the image resizer", "docs", "doc-writer"),
        ("add an endpoint that lists a team's members", "code", "coder"),
        ("review my pull request for the invoice screen", "code", "code-reviewer"),
        ("this loop is slow, optimize it", "code", "performance-reviewer"),
        ("write unit tests for the tokenizer", "test", "test-engineer"),
        ("extract the duplicated setup into one helper", "refactor", "coder"),
        ("bash script to archive last month's uploads", "script", "script-writer"),
        ("ValueError: invalid literal for int() when I submit", "debug", "debugger"),
        ("can an attacker forge these tokens?", "security", "security-auditor"),
        ("design the architecture for a parcel tracking system", "architecture", "architect"),
        ("compare Caddy and nginx and recommend one", "research", "researcher"),
        ("split the work between three agents and merge the results", "orchestration", None),
    ],
)
def test_a_plain_request_gets_its_type_and_role(prompt, task_type, role):
    assessment = assess(prompt)
    assert (assessment.task_type, assessment.intent_role) == (task_type, role)


@pytest.mark.parametrize(
    ("prompt", "task_type"),
    [
        ("show the latest posts on the home page", "code"),
        ("add an author field to the post model", "code"),
        ("refacotr the billing class", "refactor"),
        ("escribe pruebas para el carrito", "test"),
        ("这个登录接口有没有安全漏洞", "security"),
        ("почему сервер падает при запуске", "debug"),
    ],
)
def test_lookalike_words_typos_and_other_languages_do_not_mislead(prompt, task_type):
    assert assess(prompt).task_type == task_type


@pytest.mark.parametrize(
    "prompt", ["implement code review comments", "Review this PR. Then add the missing field."]
)
def test_a_request_to_build_never_goes_to_a_reviewer(prompt):
    assert assess(prompt).intent_role == "coder"


def test_a_short_prompt_can_be_very_hard():
    assessment = assess("make the ledger linearizable across regions")
    assert assessment.complexity >= 8
    assert "linearizable" in assessment.indicators


@pytest.mark.parametrize("pasted", [CODE, LOGS, f"```\n{CODE}\n```", CODE * 100], ids=range(4))
@pytest.mark.parametrize("layout", ["{request}\n{pasted}", "{pasted}\n{request}"])
def test_pasted_material_does_not_make_a_rename_hard(layout, pasted):
    assessment = assess(layout.format(request="rename log to entries", pasted=pasted))
    assert assessment.task_type == "refactor"
    assert assessment.complexity <= 2


def test_an_indented_request_is_not_mistaken_for_code():
    assert assess("Task:\n    write unit tests for the parser").task_type == "test"


def test_empty_text_is_trivial_and_has_no_intent():
    assessment = assess(" \n")
    assert (assessment.task_type, assessment.intent, assessment.indicators) == ("code", None, ())
    assert assessment.complexity <= 2


def test_the_features_tell_a_wide_task_from_an_uncertain_one():
    wide = assess("replace the logger across all services in the entire monorepo").features
    vague = assess("it sometimes hangs and I have no idea why").features
    assert wide.scope > wide.uncertainty
    assert vague.uncertainty > vague.scope


def test_weighting_uncertainty_raises_the_score_of_a_vague_task():
    prompt = "it sometimes hangs and I have no idea why"
    wary = Features(lexical=0.05, semantic=0.1, scope=0.05, uncertainty=0.8)
    assert assess(prompt, wary).complexity > assess(prompt).complexity


@pytest.mark.parametrize(("value", "score"), [(0, 0), (0.24, 2), (0.25, 3), (0.35, 4), (1, 10)])
def test_halves_round_up(value, score):
    features = Features(lexical=value, semantic=value, scope=value, uncertainty=value)
    assert complexity_of(features, DEFAULT_WEIGHTS) == score


HUNDREDTHS = st.integers(0, 100).map(lambda n: n / 100)
PIECES = st.sampled_from(["```", "\n", "  ", ". ", "please ", "fix ", "测试", "\ud800", CODE])


@seed(3)
@settings(deadline=None, database=None)
@given(
    st.lists(st.text() | PIECES).map("".join),
    st.builds(Features, **dict.fromkeys(Features.model_fields, HUNDREDTHS)),
)
def test_any_text_gets_a_score_that_its_features_explain(text, weights):
    assessment = assess(text, weights)
    features = dict(assessment.features)
    total = sum(Decimal(str(features[name])) * Decimal(str(weight)) for name, weight in weights)
    assert assessment.complexity == min(10 * total, Decimal(10)).quantize(1, ROUND_HALF_UP)
    assert all(0 <= value <= 1 for value in features.values())
    assert len(assessment.indicators) <= 5
    assert all(word in text.lower() for word in assessment.indicators)


def test_a_fresh_process_agrees_and_needs_no_numpy():
    prompt = "why does the nightly import sometimes drop rows?"
    program = (
        "import sys; sys.modules['numpy'] = None\n"
        "from modelyard.routing.classifier.assess import assess\n"
        f"print(assess({prompt!r}).model_dump_json())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert output.strip() == assess(prompt).model_dump_json()
