"""The tools, through the MCP SDK's own client."""

import json

import anyio
import pytest

from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error

pytestmark = pytest.mark.anyio

CONSULTS = [
    f"consult_{name}"
    for name in ["gemini_pro", "gemini_flash", "openrouter", "glm", "requesty", "copilot", "local"]
]


@pytest.fixture
def connect(shared_embedded, provider):
    return lambda mode="auto": shared_embedded.mcp_http(shared_embedded.server, mode=mode)


async def soon(check):
    return await anyio.to_thread.run_sync(eventually, check)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_stdio_each_consult_answers_in_both_text_and_structure(deploy, provider, mode):
    provider.serve_local("phi")
    async with deploy().mcp_stdio(mode) as client:
        for name in CONSULTS:
            result = await client.call_tool(name, {"prompt": "hello", "context": None})
            data, text = result.structured_content, result.content[0].text
            assert data["result"]["output"] == f"{provider.rungs[-1]} did <hello>"
            assert (
                data["result"]["model"]
                == data["steps"][0]["attempts"][0]["model"]
                == provider.rungs[-1]
            )
            assert (data["input_tokens"], data["output_tokens"]) == (100, 20)
            assert text.startswith(data["result"]["output"])
            assert data["run_id"] in text
        runs = (await client.call_tool("list_runs", {"limit": 3})).structured_content["runs"]
        local = (await client.call_tool("list_local_models")).structured_content
    assert (len(runs), runs[0]["id"]) == (3, data["run_id"])
    assert local["servers"][0]["models"][0]["id"] == "phi"


async def test_with_no_key_the_server_starts_says_so_and_hands_back(deploy):
    async with deploy(keys=()).mcp_stdio() as client:
        models = await client.call_tool("list_available_models")
        result = await client.call_tool("consult_glm", {"prompt": "hello"})
    assert "No provider is set up" in models.structured_content["note"]
    assert not result.is_error
    assert result.structured_content["result"]["delegateTo"] == "claude"


async def test_tools_are_listed_without_touching_the_database(deploy):
    unreachable = "postgresql://nobody@127.0.0.1:1/none"
    async with deploy().mcp_stdio(MODELYARD_DATABASE_URL=unreachable) as client:
        assert (await client.list_tools()).tools
        result = await client.call_tool("list_runs")
    assert result.is_error
    assert "the database is unavailable" in result.content[0].text


async def test_with_a_url_stdio_is_a_bridge_to_the_team_server(deploy, shared_cluster, provider):
    remote = {
        "MODELYARD_URL": shared_cluster.server.url,
        "MODELYARD_TOKEN": shared_cluster.env["MODELYARD_ADMIN_TOKEN"],
    }
    laptop = deploy(keys=())
    async with laptop.mcp_stdio(**remote) as client:
        plan = (
            await client.call_tool("analyze_requirements", {"requirements": "Links."})
        ).structured_content
        result = await client.call_tool(
            "execute_routing_plan", {"plan": plan["result"], "unattended": True}
        )
        missing = await client.call_tool("get_run", {"run_id": "nope"})
    assert result.structured_content["result"]["counts"] == {"succeeded": 4}
    assert missing.is_error
    assert not (laptop.folder / "home").exists()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_plan_passed_as_a_string_runs_and_reports_rising_progress(connect, mode):
    seen = []

    async def on_progress(progress, total, message):
        seen.append((progress, total))

    plan = json.dumps({"tasks": [task(1, sleep=0.3), task(2, 1), task(3, 2)]})
    async with connect(mode) as client:
        result = await client.call_tool(
            "execute_routing_plan", {"plan": plan}, progress_callback=on_progress
        )
    assert "Plan succeeded: 3 succeeded" in result.content[0].text
    assert seen[-1] == (3, 3)
    assert seen == sorted(set(seen))
    assert len(seen) > 1


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("consult", {}, "prompt is required"),
        ("consult", {"prompt": "x", "modle": "qwen"}, "did you mean 'model'"),
        ("consult_glm", {"prompt": "x", "effort": "huge"}, "effort: Input should be 'low'"),
        ("execute_routing_plan", {"plan": [task("a", "a")]}, "cycle: a -> a"),
        ("consult_gemini", {"prompt": "x"}, "unknown tool"),
    ],
)
async def test_bad_input_is_a_tool_error_that_names_the_cause(
    connect, provider, tool, arguments, message
):
    async with connect() as client:
        result = await client.call_tool(tool, arguments)
    assert result.is_error
    assert message in result.content[0].text
    assert provider.calls == []


async def test_input_over_the_limit_is_refused_over_stdio_too(deploy):
    async with deploy().mcp_stdio() as client:
        result = await client.call_tool(
            "consult", {"prompt": "x" * 6_000_000, "context": "x" * 6_000_000}
        )
    assert "over the limit of 10 MB" in result.content[0].text


async def test_a_spent_chain_is_not_a_tool_error_but_a_failed_analysis_is(connect, provider):
    async with connect() as client:
        provider.on("", error(500), error(500))
        spent = await client.call_tool("consult", {"prompt": "x", "model": "deepseek"})
        provider.always("", answer("no plan here"))
        unparsed = await client.call_tool("analyze_requirements", {"requirements": "x"})
    assert (spent.is_error, spent.structured_content["status"]) == (False, "failed")
    assert spent.content[0].text.startswith("## Handed back")
    assert unparsed.is_error


@pytest.mark.parametrize("unit", ["word ", '"\\\n\x01', "中文"])
async def test_a_95000_token_answer_is_stored_whole_and_returned_in_pages(connect, provider, unit):
    long_answer = f"start {unit * (380_000 // len(unit))} end"
    provider.on("", answer(long_answer))
    pages = []
    async with connect() as client:
        result = await client.call_tool("consult", {"prompt": "x", "model": "deepseek"})
        for _ in range(100):
            page = result.structured_content
            assert (
                max(len(result.content[0].text), len(json.dumps(page, ensure_ascii=False))) < 45_000
            )
            pages.append(page["text"])
            if "next_offset" not in page:
                break
            result = await client.call_tool(
                "get_run", {"run_id": page["run_id"], "offset": page["next_offset"]}
            )
    assert "".join(pages).startswith(long_answer)


async def test_a_background_run_returns_its_id_and_one_step_can_be_read_meanwhile(
    connect, provider
):
    provider.on("", Hold(), task="do b.")
    async with connect() as client:
        arguments = {"plan": [task("a"), task("b", "a")], "background": True}
        started = (await client.call_tool("execute_routing_plan", arguments)).structured_content
        await soon(lambda: provider.calls_for("do b."))
        step = await client.call_tool("get_run", {"run_id": started["run_id"], "step": "a"})
        cancelled = await client.call_tool("cancel_run", {"run_id": started["run_id"]})
        resumed = await client.call_tool("resume_run", {"run_id": started["run_id"]})
    assert "get_run" in started["next"]
    assert step.structured_content["steps"][0]["output"].endswith("did <do a.>")
    assert (cancelled.is_error, cancelled.structured_content["status"]) == (False, "cancelled")
    assert resumed.structured_content["status"] == "succeeded"


async def test_a_tool_stops_waiting_before_its_client_would(deploy, provider):
    provider.on("", Hold())
    async with deploy(config={"timeouts": {"tool_wait_s": 0.5}}).mcp_stdio() as client:
        result = await client.call_tool("consult_glm", {"prompt": "x"})
    assert result.structured_content["status"] in ("queued", "running")
    assert "Call get_run" in result.content[0].text


@pytest.mark.parametrize(
    ("tool", "arguments", "status"),
    [
        ("consult_glm", {"prompt": "x"}, "cancelled"),
        ("execute_routing_plan", {"plan": [task("a")]}, "succeeded"),
        ("consult_council", {"query": "x"}, "succeeded"),
    ],
)
async def test_a_dropped_call_stops_a_consult_but_not_a_longer_run(
    connect, shared_embedded, provider, tool, arguments, status
):
    provider.on("", held := Hold())
    driver = shared_embedded.driver(shared_embedded.server)
    async with connect() as client, anyio.create_task_group() as calls:
        calls.start_soon(client.call_tool, tool, arguments)
        await soon(lambda: provider.calls)
        calls.cancel_scope.cancel()
    run = driver.wait(
        driver.call("list_runs").runs[0].id, timeout=1 if status == "succeeded" else 30
    )
    held.release()
    assert driver.wait(run.id).status == status


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_stdio_escape_stops_a_council_or_verified_consult_unless_it_has_a_key(
    deploy, provider, mode
):
    async def escape(tool, **arguments):
        (text, *_) = arguments.values()
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, tool, arguments)
            await soon(lambda: provider.calls_for(text))
            calls.cancel_scope.cancel()
        return (await client.call_tool("list_runs")).structured_content["runs"][0]["id"]

    async def status_of(run_id, wait):
        run = await client.call_tool("get_run", {"run_id": run_id, "wait": wait})
        return run.structured_content["status"]

    provider.always("", Hold())
    async with deploy().mcp_stdio(mode) as client:
        kept = await escape("consult_council", query="Keep this.", idempotency_key="k")
        council = await escape("consult_council", query="Drop this council.")
        verified = await escape("persistent_consult", prompt="Drop this consult.")
        assert [await status_of(each, 30) for each in (council, verified)] == ["cancelled"] * 2
        assert await status_of(kept, 0) == "running"


def test_a_session_id_from_before_a_restart_still_works_on_a_separate_service(deploy):
    deployment = deploy()
    http = deployment.http(deployment.serve("--http", command="mcp"))
    headers = {
        "Accept": "application/json, text/event-stream",
        "Mcp-Session-Id": "from-an-earlier-server",
        "MCP-Protocol-Version": "2025-06-18",
    }
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "consult_glm", "arguments": {"prompt": "hi"}},
    }
    assert "did <hi>" in http.post("/mcp", json=call, headers=headers).text
    assert http.get("/v1/runs").status_code == 404
