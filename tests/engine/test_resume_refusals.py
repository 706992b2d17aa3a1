"""What a resumed run would ignore is refused, with the cause, and changes nothing."""

import pytest

from modelyard.base.errors import InvalidRequest
from tests.support.council import GLM
from tests.support.driver import task
from tests.support.provider import answer, error

IGNORED = [
    ({"outputs": {"b": "mine"}, "context": {"b": "a hint"}}, "both an output and context"),
    ({"max_cost_usd": 0.1}, "below the $0.2500 that this run has spent"),
]


def waiting_plan(driver, provider):
    provider.on("", answer("done", cost=0.25))
    return driver.run_plan(task("a"), task("b", "a", model="opus"))


@pytest.mark.parametrize(("fields", "cause"), IGNORED)
def test_the_api_refuses_what_would_be_ignored(deployment, client, provider, fields, cause):
    run = waiting_plan(client, provider)
    refused = deployment.http(deployment.server).post(f"/v1/runs/{run.id}/resume", json=fields)
    assert refused.status_code == 400
    assert cause in refused.text
    assert client.view(run.id) == run


@pytest.mark.anyio
@pytest.mark.parametrize(("fields", "cause"), IGNORED)
async def test_the_tool_refuses_what_would_be_ignored(shared_embedded, provider, fields, cause):
    run = waiting_plan(shared_embedded.driver(shared_embedded.server), provider)
    async with shared_embedded.mcp_http(shared_embedded.server) as client:
        refused = await client.call_tool("resume_run", {"run_id": run.id} | fields)
    assert refused.is_error
    assert cause in refused.content[0].text


def test_the_command_refuses_what_would_be_ignored(deploy, provider):
    deployment = deploy()
    run = waiting_plan(deployment.in_process(), provider)
    (deployment.folder / "b.md").write_text("mine")
    options = [["--output", "b=b.md", "--context", "b=a hint"], ["--max-cost", "0.1"]]
    for given, (_, cause) in zip(options, IGNORED, strict=True):
        refused = deployment.cli("runs", "resume", run.id, *given)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert cause in refused.stderr


@pytest.mark.parametrize("kind", ["outputs", "context"])
def test_a_council_takes_no_text_for_a_member(council_client, council_script, kind):
    council_script.on("draft", error(401), model=GLM)
    run = council_client.run("consult_council", query="Shard it?", on_partial="error")
    with pytest.raises(InvalidRequest, match="cannot use an output or context"):
        council_client.call("resume_run", run_id=run.id, **{kind: {"draft-4": "mine"}})
    assert council_client.view(run.id) == run
