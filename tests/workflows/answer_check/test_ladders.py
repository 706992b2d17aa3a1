"""Each ladder from its foot to its top."""

import pytest

from tests.support.answer_check import FAIL, PASS, authors, script, verified
from tests.support.driver import statuses, task
from tests.support.provider import answer

BLOCKED = answer("STATUS: BLOCKED | too hard\nBLOCKED_BY: no idea\nSUGGESTION: ask a bigger model")
DEEPSEEK, CODER = "openrouter:deepseek/deepseek-v4-flash", "openrouter:deepseek/deepseek-v4-pro"
FLASH, PRO = "gemini:gemini-3.8-flash", "gemini:gemini-3.1-pro-preview"
COPILOT, GLM = "copilot:gpt-4.1", "glm:glm-5.1"
OPUS = "openrouter:anthropic/claude-opus-5"

LADDERS = {
    "local": ["local:qwen3", DEEPSEEK, FLASH, PRO],
    "openrouter": [DEEPSEEK, FLASH, PRO, COPILOT],
    "gemini-flash": [FLASH, PRO, COPILOT],
    "gemini-pro": [PRO, COPILOT],
    "copilot": [COPILOT, PRO],
    "minimax": ["minimax:MiniMax-M2.7", PRO],
    "glm-direct": [GLM, CODER, PRO],
    "deepseek-coder": [CODER, GLM, PRO],
    "requesty": ["requesty:fireworks/deepseek-v4-flash", GLM, CODER, PRO],
    "claude-sonnet": ["openrouter:anthropic/claude-sonnet-5"],
}


@pytest.mark.parametrize("start", LADDERS)
def test_a_blocked_task_climbs_its_ladder_and_ends_with_the_caller(deploy, provider, start):
    provider.serve_local("qwen3")
    provider.always("", BLOCKED)
    run = deploy().in_process().run_plan(task("a", model=start), task("b", "a"), local_only=False)
    assert provider.rungs == LADDERS[start]
    assert (run.status, statuses(run)) == ("waiting", {"a": "handed_back", "b": "held"})
    assert run.result["results"]["a"]["useModel"] == "opus"
    assert "ask a bigger model" in run.result["results"]["a"]["prompt"]


def test_unattended_the_top_rung_is_opus_itself_and_then_the_task_fails(embedded_client, provider):
    provider.always("", BLOCKED)
    run = embedded_client.run_plan(task("a", model="gemini-pro"), task("b", "a"), unattended=True)
    assert provider.rungs == [PRO, COPILOT, OPUS]
    assert statuses(run) == {"a": "failed", "b": "skipped"}
    assert "is blocked: no idea" in run.error.message


def test_two_failures_in_a_row_escalate_one_rung_repeatedly(embedded_client, provider):
    script(provider, FAIL, FAIL, FAIL, FAIL, PASS)
    result = verified(embedded_client, max_iterations=5).result
    assert authors(provider) == [DEEPSEEK, DEEPSEEK, FLASH, FLASH, PRO]
    assert (result["verified"], result["escalatedFrom"], result["escalatedTo"]) == (
        True,
        DEEPSEEK,
        PRO,
    )
    assert [entry["model"] for entry in result["history"] if entry["event"] == "escalation"] == [
        FLASH,
        PRO,
    ]
    judges = [entry["model"] for entry in result["history"] if entry["event"] == "spec"]
    assert judges == [FLASH, FLASH, COPILOT, COPILOT, COPILOT]


def test_rungs_that_are_not_set_up_are_skipped(deploy, provider):
    script(provider, FAIL, FAIL, PASS)
    assert verified(deploy(keys=["openrouter", "copilot"]).in_process()).result["verified"]
    assert authors(provider) == [DEEPSEEK, DEEPSEEK, COPILOT]


def test_the_top_of_a_ladder_is_a_hand_back_and_never_another_model(deploy, provider):
    script(provider, FAIL)
    run = verified(deploy(keys=["openrouter"]).in_process())
    assert (run.result["useModel"], run.result["verified"]) == ("opus", False)
    assert "no overflow check" in run.result["prompt"]
    assert authors(provider) == [DEEPSEEK, DEEPSEEK]


def test_being_blocked_escalates_at_once_and_uses_an_iteration(embedded_client, provider):
    provider.on(DEEPSEEK, BLOCKED)
    script(provider, PASS)
    result = verified(embedded_client).result
    assert (result["iterations"], result["escalatedTo"], result["verified"]) == (2, FLASH, True)
