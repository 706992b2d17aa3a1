"""From requirements to a routed plan."""

import json

import pytest

from tests.support.deployment import EVERY_KEY
from tests.support.provider import SPLIT_PLAN, answer

GOOD = json.dumps({"tasks": SPLIT_PLAN})
CYCLE = json.dumps([{"id": 1, "description": "x", "dependencies": [1]}])


def analyze(driver, **fields):
    return driver.run("analyze_requirements", requirements="# Links\nShorten URLs.", **fields)


def test_each_task_is_scored_routed_and_ordered(client, provider):
    plan = analyze(client, context="We use Postgres.").result
    assert (provider.rungs, provider.calls[0].body["max_tokens"]) == (
        ["gemini:gemini-3.8-flash"],
        32_000,
    )
    assert plan["executionOrder"] == [["design"], ["code", "docs"], ["tests"]]
    assert [task["taskType"] for task in plan["tasks"]] == ["architecture", "code", "test", "docs"]
    assert plan["tasks"][0]["route"]["model"] == "opus"
    assert plan["tasks"][2]["agent"] == "test-engineer"
    summary = plan["summary"]
    assert (summary["totalTasks"], summary["parallelGroups"], summary["maxParallelism"]) == (
        4,
        3,
        2,
    )
    assert sum(summary["modelDistribution"].values()) == 4
    assert summary["mcpServersRecommended"] == ["Ref", "spacetimedb", "tavily"]
    assert "We use Postgres." in plan["context"]
    assert "Shorten URLs." in plan["context"]


def test_an_edit_to_an_analysed_plans_route_is_honoured(embedded_client):
    plan = analyze(embedded_client).result
    plan["tasks"][0]["route"]["model"] = "qwen"
    run = embedded_client.run("execute_routing_plan", plan=plan)
    assert run.steps[0].model == "openrouter:qwen/qwen3.6-max-preview"


@pytest.mark.parametrize(
    "text",
    [
        f"Here is the plan [as asked]:\n```json\n{GOOD}\n```\nGood luck {{name}}!",
        json.dumps(SPLIT_PLAN),
        json.dumps(
            {"notes": "", "tasks": [task | {"priority": 1, "model": "opus"} for task in SPLIT_PLAN]}
        ),
    ],
)
def test_a_chatty_reply_needs_no_repair_and_cannot_choose_models(embedded_client, provider, text):
    provider.on("", answer(text))
    tasks = analyze(embedded_client).result["tasks"]
    assert (len(tasks), len(provider.calls)) == (4, 1)
    assert not any("model" in task for task in tasks)


def test_what_a_planner_says_under_keys_of_its_own_reaches_the_task(embedded_client, provider):
    said = {"id": "a", "description": "Design it.", "acceptance": ["Ids are six letters."]}
    provider.on("", answer(json.dumps([said | {"priority": "high"}])))
    (task,) = analyze(embedded_client).result["tasks"]
    assert task["description"] == "Design it.\n\nacceptance:\nIds are six letters."


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (answer("I would start with a design."), "no JSON"),
        (answer(CYCLE), "cycle: 1 -> 1"),
        (answer(GOOD.replace("dependencies", "depends_on")), "did you mean 'dependencies'"),
    ],
)
def test_an_unusable_reply_gets_one_repair(client, provider, bad, fault):
    provider.on("", bad)
    run = analyze(client)
    assert (run.status, [step.id for step in run.steps]) == ("succeeded", ["split", "repair"])
    assert fault in provider.calls[1].text


def test_a_plan_that_runs_out_of_tokens_even_with_more_gets_a_repair(embedded_client, provider):
    provider.on("", *[answer(GOOD[:300], "length")] * 2)
    assert [step.id for step in analyze(embedded_client).steps] == ["split", "repair"]
    assert "ran out of tokens" in provider.calls[2].text


def test_a_second_unusable_reply_is_an_error_not_a_plan(embedded_client, provider):
    provider.always("", answer(CYCLE))
    run = analyze(embedded_client)
    assert (run.status, run.result, len(provider.calls)) == ("failed", None, 2)
    assert "cycle" in run.error.message


def test_with_no_model_the_split_is_handed_back(deploy):
    result = analyze(deploy(keys=()).in_process()).result
    assert result["delegateTo"] == "claude"
    assert "Shorten URLs." in result["prompt"]
    assert "execute_routing_plan" in result["instruction"]


@pytest.mark.parametrize("only", [*EVERY_KEY, "local"])
def test_any_one_provider_is_enough_for_the_whole_job(deploy, provider, only):
    if only == "local":
        provider.serve_local("phi")
    embedded_client = deploy(keys=[only] if only != "local" else []).in_process()
    run = embedded_client.run(
        "execute_routing_plan", plan=analyze(embedded_client).result, unattended=True
    )
    assert run.status == "succeeded"
    assert {call.provider for call in provider.calls} == {only}


def test_a_preview_estimates_the_cost_and_counts_what_has_no_price(deploy, provider):
    prices = {"openrouter:acme/priced": {"input": 0, "output": 1000}}
    tasks = [
        {"id": model, "description": "x", "model": f"openrouter:acme/{model}"}
        for model in ("priced", "not")
    ]
    summary = (
        deploy(config={"prices": prices}).in_process().call("preview_plan", plan=tasks).summary
    )
    assert (summary.estimatedCostUsd, summary.unpricedTasks) == (4, 1)
    assert provider.calls == []
