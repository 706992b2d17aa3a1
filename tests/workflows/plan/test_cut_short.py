"""An answer that is still unfinished after its retries is never passed off as whole."""

import json

import pytest

from tests.support.driver import task
from tests.support.provider import answer

TASKS = [task("a"), task("b", "a"), task("c")]
WARNING = "Cut short at the token limit: a, b."


@pytest.fixture(autouse=True)
def two_tasks_never_finish(provider):
    for name in ("do a.", "do b."):
        provider.always("", answer("The first half", "length"), task=name)


def test_the_result_lists_them_and_their_dependents_are_told(embedded_client, provider):
    assert embedded_client.run_plan(*TASKS).result["cut_short"] == ["a", "b"]
    assert "stopped at its token limit" in provider.calls_for("do b.")[0].text


def test_the_command_says_so_in_its_summary_and_its_advice_works(deploy, provider):
    deployment = deploy()
    plan = deployment.folder / "plan.json"
    plan.write_text(json.dumps({"tasks": [each | {"max_tokens": 5000} for each in TASKS]}))
    ran = deployment.cli("plan", plan, "--run")
    assert "3 succeeded (2 cut short)" in ran.stderr
    assert WARNING in ran.stderr
    assert "continue the consult" not in ran.stdout + ran.stderr
    assert provider.calls[0].body["max_tokens"] == 5000

    run_id = ran.stderr.splitlines()[-1].split()[1]
    shown = deployment.cli("runs", "show", run_id, "--step", "a")
    assert (shown.stdout, shown.stderr) == ("The first half\n", "Cut short at the token limit.\n")


@pytest.mark.anyio
async def test_the_tool_says_so_in_its_text_and_in_its_data(shared_embedded):
    async with shared_embedded.mcp_http(shared_embedded.server) as client:
        result = await client.call_tool("execute_routing_plan", {"plan": {"tasks": TASKS}})
    assert result.content[0].text.startswith("## Plan succeeded: 3 succeeded (2 cut short)")
    assert WARNING in result.structured_content["warning"]
