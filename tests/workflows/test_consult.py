"""Routing a consult, and continuing one."""

import pytest

from modelyard.base.errors import InvalidRequest
from modelyard.routing.tools import recommend_tools
from tests.support.provider import answer, error

# The model for scores 3-4, 5-6, 7-8 and 9-10.
TABLE = {
    "code refactor test": "coding coding coding opus",
    "docs": "gemini-flash gemini-flash inline inline",
    "script": "deepseek deepseek inline inline",
    "debug": "coding coding opus opus",
    "security": "glm-direct glm-direct glm-direct opus",
    "research": "gemini-pro gemini-pro gemini-pro gemini-pro",
    "architecture orchestration": "opus opus opus opus",
}


def test_every_type_and_score_has_its_model(embedded_client):
    for types, models in TABLE.items():
        expected = ["inline"] * 3 + [model for model in models.split() for _ in range(2)]
        for task_type in types.split():
            routes = [
                embedded_client.call("route", prompt="x", task_type=task_type, complexity=n)
                for n in range(11)
            ]
            assert [route.model for route in routes] == expected


def test_effort_moves_the_score_within_its_scale(embedded_client):
    def score(prompt, effort):
        return embedded_client.call("route", prompt=prompt, effort=effort).complexity

    prompt = "add pagination to the orders endpoint"
    assert [score(prompt, e) - score(prompt, None) for e in ("low", "medium", "high", "xhigh")] == [
        -2,
        0,
        1,
        2,
    ]
    assert score("fix typo", "low") == 0


def test_a_team_can_change_one_cell_of_the_table(deploy):
    embedded_client = deploy(
        config={"routing": {"table": {"docs": {"moderate": "qwen"}}}}
    ).in_process()
    models = [
        embedded_client.call("route", prompt="x", task_type="docs", complexity=n).model
        for n in (3, 5)
    ]
    assert models == ["gemini-flash", "qwen"]


def test_tools_are_recommended_by_type_or_by_whole_words(embedded_client):
    def tools(task_type, text):
        rules = embedded_client.client.context.catalog.routing.tools.items()
        return [advice.tool for advice in recommend_tools(rules, task_type, text)]

    assert tools("script", "write the conversion script") == []
    assert tools("script", "Scrape the LATEST prices") == [
        "web_search_exa",
        "tavily-search",
        "tavily-extract",
    ]
    assert tools("test", "the handoff") == ["stdb_query_knowledge", "stdb_claim_handoff"]


def test_a_consult_continues_on_any_model_with_every_earlier_turn(client, provider):
    provider.on("", answer("Paris"), answer("The Seine"))
    first = client.ask(prompt="Capital?", context="France")
    second = client.run("consult_glm", prompt="River?", continue_from=first.id)
    client.run("consult", prompt="why?", continue_from=second.id)
    turns = [
        (m["role"], m["content"])
        for m in provider.calls[2].body["messages"]
        if m["role"] != "system"
    ]
    assert turns == [
        *[("user", "France\n\nCapital?"), ("assistant", "Paris")],
        *[("user", "River?"), ("assistant", "The Seine"), ("user", "why?")],
    ]
    assert provider.rungs[1:] == ["glm:glm-5.1"] * 2


def test_a_continued_consult_that_is_handed_back_carries_the_conversation(
    embedded_client, provider
):
    provider.on("", answer("Paris"))
    first = embedded_client.ask(prompt="Capital?")
    handed = embedded_client.ask("inline", prompt="River?", continue_from=first.id).result["prompt"]
    assert handed.index("Capital?") < handed.index("Paris") < handed.index("River?")


def test_only_an_answered_consult_can_be_continued(embedded_client, provider):
    provider.always("", error(500))
    with pytest.raises(InvalidRequest, match="not a consult with an answer"):
        embedded_client.ask(continue_from=embedded_client.ask().id)
