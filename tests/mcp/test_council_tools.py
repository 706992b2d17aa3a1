"""The four tools through the MCP SDK's own client, and the same council over HTTP."""

import json

import pytest

from modelyard_mcp.toolsets import TOOLSETS
from tests.support.council import QUICK, SYNTHESIS, after, last_json

pytestmark = pytest.mark.anyio

TOOLS = ["consult_council", "verify", "audit", "council_health_check"]


def test_the_four_tools_take_little_of_a_client_s_context():
    definitions = TOOLSETS["full"].definitions
    listed = (definitions[name].model_dump_json(by_alias=True, exclude_none=True) for name in TOOLS)
    assert sum(map(len, listed)) <= 2800


async def test_a_council_reports_progress_and_says_the_same_in_text_and_structure(
    deployment, council_script
):
    council_script.on(None, after(0.2))
    messages = []

    async def note(progress, total, message):
        messages.append(message)

    async with deployment.mcp_http(deployment.server) as client:
        arguments = {"query": "Shard it?", "confidence": "quick"}
        result = await client.call_tool("consult_council", arguments, progress_callback=note)
        health = await client.call_tool("council_health_check", {"deep": False})
    text, data = result.content[0].text, result.structured_content["result"]
    assert text.startswith(f"### {data['title']}\n\n{SYNTHESIS}")
    assert last_json(text).items() <= data.items()
    assert data["usage"]["summary"] in text
    assert {"review-3: succeeded", "phase 1: closed"} <= set(messages)
    assert health.structured_content["ready"]


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "facts"),
    [
        (
            "consult_council",
            {"query": "?", "on_partial": "x"},
            "invalid_on_partial",
            ["allowed", "hint"],
        ),
        ("consult_council", {"query": "?", "evidence": [{}]}, "invalid_evidence", ["hint"]),
        ("audit", {"verification_id": "nothing"}, "not_found", ["verification_id"]),
    ],
)
async def test_a_refusal_is_json_that_names_its_error(
    shared_embedded, council_script, tool, arguments, code, facts
):
    async with shared_embedded.mcp_http(shared_embedded.server) as client:
        result = await client.call_tool(tool, arguments)
    refusal = json.loads(result.content[0].text)
    assert (result.is_error, refusal["error"], council_script.calls()) == (True, code, [])
    assert list(refusal) == ["error", "detail", *facts]


async def test_the_stdio_server_reads_the_snapshot_and_pages_a_long_transcript(
    deploy, review_repo, council_script
):
    review_repo.commit({"long.py": "x = 'a long line, to fill the transcript'\n" * 1050})
    async with deploy().mcp_stdio() as client:
        arguments = {"snapshot_id": review_repo.head, "repo_path": review_repo.path, "tier": "high"}
        verified = await client.call_tool("verify", arguments)
        run_id, text, offset = verified.structured_content["run_id"], "", 0
        while offset is not None:
            page = await client.call_tool("audit", {"verification_id": run_id, "offset": offset})
            text += page.structured_content["text"]
            offset = page.structured_content.get("next_offset")
    assert verified.content[0].text.startswith("Council Verification Result: PASS")
    assert json.loads(text)["stages"]["request"]["prompt"] == council_script.calls("draft")[0].text


def test_over_http_the_event_stream_reports_each_draft_review_and_stage(deployment, council_script):
    council_script.on("draft", after(0.5))
    http = deployment.http(deployment.server)
    run = http.post("/v1/council", json={"query": "Shard it?", "confidence": "quick"}).json()
    lines = http.get(f"/v1/runs/{run['id']}/events").text.splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    done = {each.get("step") for each in events if each["status"] == "succeeded"}
    assert done == {
        *(f"{stage}-{n}" for stage in ("draft", "review") for n in "123"),
        "chair-1",
        None,
    }
    assert {each["phase"] for each in events if each["type"] == "phase"} == {1, 2}
    assert set(council_script.models()) == set(QUICK)
    refused = http.post("/v1/council", json={"query": "?", "on_partial": "x"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "invalid_on_partial")
    assert deployment.http(deployment.server, token=None).post("/v1/verify").status_code == 401
