"""Arguments and names as people who come from mcp-multi-model-router write them."""

import pytest

from tests.support.codex import says
from tests.support.driver import task


@pytest.mark.parametrize("tool", ["codex_review", "codex_adversarial_review"])
def test_a_review_takes_a_model_an_effort_and_json(laptop, provider, repo, tool):
    provider.always("codex", says("{}"))
    repo.write({"a.py": "a = 1\n"})
    laptop.run(tool, repo_path=repo.path, model="gpt-5.4", effort="low", json=True)
    sent = provider.calls[0].body
    assert (sent["model"], sent["reasoning"]["effort"]) == ("gpt-5.4", "low")


@pytest.mark.parametrize(
    ("agent", "role"),
    [
        ("coder-codex", "coder"),
        ("debugger-expert", "debugger"),
        ("test-engineer-simple", "test-engineer"),
    ],
)
def test_the_routers_agents_get_the_role_that_does_their_work(embedded_client, agent, role):
    plan = embedded_client.call("preview_plan", plan=[task("a") | {"agent": agent}])
    assert plan.tasks[0].agent == role


@pytest.mark.parametrize(
    ("route", "rung"),
    [
        ({"model": "openrouter", "modelKey": "minimax"}, "minimax:"),
        ({"model": "openrouter", "modelKey": "qwen"}, "openrouter:qwen/"),
        ({"model": "copilot", "modelKey": "claude-sonnet"}, "copilot:claude-sonnet"),
    ],
)
def test_a_routes_model_key_picks_the_model(embedded_client, provider, route, rung):
    embedded_client.run_plan({"id": 1, "description": "x", "route": route})
    assert provider.rungs[0].startswith(rung)


def test_spark_is_codexs_fast_model_and_other_ids_pass_as_typed(laptop, provider, repo):
    provider.always("codex", says("Done."))
    for model in ("spark", "gpt-5.4"):
        laptop.run("codex_rescue", prompt="Why?", repo_path=repo.path, model=model)
    assert [call.body["model"] for call in provider.calls] == ["gpt-5.3-codex-spark", "gpt-5.4"]


def test_a_task_for_haiku_is_handed_back_unless_nobody_is_there(embedded_client):
    routed = {"id": "a", "description": "Rename it.", "route": {"model": "haiku"}}
    assert embedded_client.run_plan(routed).result["results"]["a"]["useModel"] == "haiku"
    assert embedded_client.run_plan(routed, unattended=True).status == "succeeded"
