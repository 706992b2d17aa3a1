"""What `tools/list` offers, and how much of a client's context it takes."""

import json
import re

import jsonschema
import pytest

from tests.support.driver import task
from tests.support.provider import Hold

CONSULT = "prompt context files max_tokens effort"
CODEX_REVIEW = "base scope background timeout_ms repo_path"
# Every tool, with the arguments that its schema must list.
FULL = {
    "consult": f"{CONSULT} model continue_from background local_only max_cost_usd",
    "consult_gemini_pro": CONSULT,
    "consult_gemini_flash": CONSULT,
    "consult_glm": CONSULT,
    "consult_openrouter": f"{CONSULT} model",
    "consult_requesty": f"{CONSULT} model",
    "consult_copilot": f"{CONSULT} model",
    "consult_local": f"{CONSULT} model",
    "consult_codex": f"{CONSULT} model repo_path sandbox full_auto timeout",
    "consult_copilot_cli": f"{CONSULT} model repo_path mode timeout",
    "persistent_consult": "prompt context files execute_with execute_model verify_with "
    "verify_model verification_criteria max_iterations effort agent_template",
    "analyze_requirements": "requirements context",
    "execute_routing_plan": "plan background unattended repo_path verify max_cost_usd",
    "codex_review": CODEX_REVIEW,
    "codex_adversarial_review": f"{CODEX_REVIEW} focus",
    "codex_rescue": "prompt write resume fresh model effort background timeout_ms repo_path",
    "codex_status": "task_id all json",
    "codex_result": "task_id json",
    "codex_cancel": "task_id json",
    "consult_council": "query confidence verdict_type include_details include_dissent evidence "
    "on_partial",
    "verify": "snapshot_id target_paths tier rubric_focus confidence_threshold evidence repo_path",
    "audit": "verification_id validate_integrity expected_hash",
    "council_health_check": "tier deep",
    "get_run": "run_id step offset wait",
    "list_runs": "status",
    "cancel_run": "run_id",
    "resume_run": "run_id outputs context max_cost_usd",
    "list_available_models": "",
    "list_local_models": "",
    "list_agent_templates": "",
    "router_stats": "model task_type",
}
LEAN = {
    "consult": "prompt context files model repo_path",
    "persistent_consult": "prompt",
    "analyze_requirements": "requirements",
    "execute_routing_plan": "plan repo_path unattended",
    "consult_council": "query confidence",
    "verify": "snapshot_id",
    "get_run": "run_id offset wait",
    "cancel_run": "run_id",
    "resume_run": "run_id outputs context max_cost_usd",
    "list_available_models": "",
}
HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}


@pytest.fixture(scope="module")
def http(shared_embedded):
    return shared_embedded.http(shared_embedded.server)


@pytest.fixture
def send(http, provider):
    """One JSON-RPC request, whose result is read from the bytes on the wire."""

    def send(url, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        events = re.findall("^data: (.*)", http.post(url, json=request, headers=HEADERS).text, re.M)
        return json.loads(events[-1])["result"]

    return send


def nodes(schema):
    yield schema
    children = [schema.get("items"), schema.get("additionalProperties")]
    for child in filter(None, [*schema.get("properties", {}).values(), *children]):
        yield from nodes(child)


@pytest.mark.parametrize(
    ("url", "promised", "budget"), [("/mcp", FULL, 16_000), ("/mcp?tools=lean", LEAN, 6_000)]
)
def test_a_set_lists_its_arguments_in_flat_schemas_within_its_budget(send, url, promised, budget):
    listed = send(url, "tools/list")
    schemas = {tool["name"]: tool["inputSchema"] for tool in listed["tools"]}
    assert schemas.keys() == promised.keys()
    for name, schema in schemas.items():
        assert set(promised[name].split()) <= schema["properties"].keys()
        jsonschema.Draft202012Validator.check_schema(schema)
        for node in nodes(schema):
            assert isinstance(node["type"], str)
            assert not node.keys() & {"$ref", "$defs", "anyOf", "oneOf", "allOf"}
    assert len(json.dumps(listed, separators=(",", ":"))) <= budget


@pytest.mark.parametrize(("url", "offered"), [("/mcp", FULL), ("/mcp?tools=lean", LEAN)])
def test_instructions_and_descriptions_name_only_tools_of_their_own_set(send, url, offered):
    client = {"name": "test", "version": "1"}
    hello = send(
        url, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
    )
    said = hello["instructions"] + json.dumps(send(url, "tools/list"))
    assert set(re.findall(r"\w+", said)) & FULL.keys() == offered.keys()
    assert ("named after a provider" in said) == ("consult_glm" in offered)


def test_only_tools_that_stop_work_or_edit_files_are_not_marked_read_only(send):
    tools = send("/mcp", "tools/list")["tools"]
    marked = {tool["name"] for tool in tools if not tool["annotations"]["readOnlyHint"]}
    assert marked == {"cancel_run", "codex_cancel", "codex_rescue", "consult_codex"}


@pytest.mark.parametrize(("url", "tool"), [("/mcp", "consult_glm"), ("/mcp?tools=lean", "consult")])
def test_a_shared_option_works_on_a_tool_that_does_not_list_it(send, provider, url, tool):
    arguments = {"prompt": "Write a README.", "idempotency_key": f"once {url}"}
    first, second = (send(url, "tools/call", name=tool, arguments=arguments) for _ in range(2))
    assert first["structuredContent"]["run_id"] == second["structuredContent"]["run_id"]
    assert len(provider.calls) == 1


def test_the_lean_set_runs_a_plan_and_refuses_a_tool_outside_it(send):
    url, arguments = "/mcp?tools=lean", {"plan": [task("a"), task("b", "a")]}
    ran = send(url, "tools/call", name="execute_routing_plan", arguments=arguments)
    refused = send(url, "tools/call", name="consult_glm", arguments={"prompt": "x"})
    assert ran["structuredContent"]["status"] == "succeeded"
    assert refused["isError"]
    assert "did you mean 'consult'" in refused["content"][0]["text"]


def test_an_impatient_client_gets_the_run_id_after_the_wait_that_it_asks_for(send, provider):
    provider.on("", held := Hold())
    result = send("/mcp?wait=0.2", "tools/call", name="consult_glm", arguments={"prompt": "x"})
    run = {"run_id": result["structuredContent"]["run_id"]}
    send("/mcp", "tools/call", name="cancel_run", arguments=run)
    held.release()
    assert result["structuredContent"]["status"] in ("queued", "running")


def test_get_run_waits_for_the_run_but_no_longer_than_the_client_can(send, provider):
    def call(url, name, **arguments):
        return send(url, "tools/call", name=name, arguments=arguments)["structuredContent"]

    provider.on("", held := Hold())
    plan = [task("a"), task("b", "a", sleep=0.3)]
    run_id = call("/mcp", "execute_routing_plan", plan=plan, background=True)["run_id"]
    impatient = call("/mcp?wait=0.1", "get_run", run_id=run_id, wait=600)
    held.release()
    patient = call("/mcp", "get_run", run_id=run_id, step="b", wait=60)
    assert impatient["status"] in ("queued", "running")
    assert [(step["id"], step["status"]) for step in patient["steps"]] == [("b", "succeeded")]


def test_a_client_that_asks_for_resources_is_told_that_there_are_none(send):
    assert send("/mcp", "resources/list") == {"resources": []}


@pytest.mark.parametrize(
    ("query", "message"),
    [("tools=tiny", "'full' or 'lean'"), ("tool=lean", "did you mean 'tools'"), ("wait=0", "wait")],
)
def test_a_mistyped_query_is_refused_with_the_cause(http, query, message):
    reply = http.post(f"/mcp?{query}", json={}, headers=HEADERS)
    assert reply.status_code == 400
    assert message in reply.json()["error"]["message"]
