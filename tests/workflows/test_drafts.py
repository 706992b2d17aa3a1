"""JSON that a model drafted while it thought is never taken for its plan or its verdict."""

import json

import pytest

from tests.support.answer_check import FAIL, script, verified
from tests.support.council import GLM, report
from tests.support.provider import SPLIT_PLAN, answer

PLAN = json.dumps({"tasks": SPLIT_PLAN})
DRAFT = json.dumps({"tasks": [{"id": "draft", "description": "Do it all at once."}]})
APPROVAL = json.dumps({"verdict": "approved", "confidence": 1, "rationale": "It may do."})
PASS = json.dumps({"passed": True, "confidence": 1, "evidence": ["def add(a, b):"]})


def planned_ids(driver):
    run = driver.run("analyze_requirements", requirements="Shorten URLs.")
    return [task["id"] for task in run.result["tasks"]]


@pytest.mark.parametrize(
    "reply",
    [
        answer(f"Perhaps {DRAFT}. No, that is too coarse.\n\n{PLAN}"),
        answer(f"Perhaps {DRAFT}. No, that is too coarse.\n\n{PLAN[:-9]}"),
        answer(f"Perhaps {DRAFT}. No, that is too", "length"),
    ],
    ids=["no tags", "the final one is broken", "cut short"],
)
def test_a_planner_whose_final_plan_is_unclear_is_asked_again(embedded_client, provider, reply):
    provider.on("", reply)
    assert planned_ids(embedded_client) == [task["id"] for task in SPLIT_PLAN]


@pytest.mark.parametrize(
    "reply",
    [
        answer(f"Perhaps {PASS}. But wait, if", "length"),
        answer(f'Perhaps {PASS}. No.\n{{"passed": false, "issues": ["a "quoted" word"]}}'),
    ],
    ids=["cut short", "the final one is broken"],
)
def test_a_verifiers_draft_passes_nothing(embedded_client, provider, reply):
    script(provider, reply, FAIL)
    assert not verified(embedded_client, max_iterations=1).result["verified"]


def test_a_chairmans_draft_is_no_ruling(council_client, council_script):
    unfinished = answer(f"Perhaps {APPROVAL}. But wait, if", "length")
    council_script.on("chair", unfinished, report(verdict="rejected"))
    run = council_client.run("consult_council", query="Ship it?", verdict_type="binary")
    assert run.result["verdict"]["verdict"] == "rejected"


def test_reviewers_and_the_chairman_are_told_of_an_unfinished_draft(council_client, council_script):
    council_script.on("draft", answer("The first half", "length"), model=GLM)
    council_client.run("consult_council", query="Shard it?")
    shown = [call.text for stage in ("review", "chair") for call in council_script.calls(stage)]
    assert sum("The first half\n[Unfinished" in text for text in shown) == len(shown) - 1
