"""The operations over plain HTTP."""

import json
import stat

import pytest

from modelyard import __version__
from modelyard.operations.registry import OPERATIONS
from tests.support.driver import task
from tests.support.provider import Hold


@pytest.fixture
def http(shared_embedded, provider):
    return shared_embedded.http(shared_embedded.server)


def test_a_run_is_answered_at_once_or_when_it_stops(http, provider):
    provider.on("", held := Hold())
    run = http.post("/v1/consult", json={"prompt": "hello", "model": "deepseek"}).json()
    assert run["status"] in ("queued", "running")
    assert http.get(f"/v1/runs/{run['id']}?wait=0.2").json()["result"] is None
    held.release()
    done = http.get(f"/v1/runs/{run['id']}?wait=30").json()
    assert (done["kind"], done["status"]) == ("consult", "succeeded")
    assert done["steps"][0]["output"] == done["result"]["output"]
    assert done["cost_usd"] == pytest.approx(done["steps"][0]["attempts"][0]["cost_usd"])


def test_route_explains_itself(http):
    route = http.post("/v1/route", json={"prompt": "write unit tests for the date parser"}).json()
    assert (route["task_type"], route["intent"], route["agent"]) == (
        "test",
        "write-tests",
        "test-engineer",
    )
    assert route["features"].keys() == {"lexical", "semantic", "scope", "uncertainty"}
    assert f"{route['complexity']}/10" in route["reason"]


def test_events_follow_a_run_to_its_end(deployment, provider):
    http = deployment.http(deployment.server)
    provider.on("", held := Hold())
    run = http.post("/v1/plans", json={"plan": {"tasks": [task("a"), task("b", "a")]}}).json()
    events = []
    with http.stream("GET", f"/v1/runs/{run['id']}/events") as stream:
        for line in stream.iter_lines():
            if line.startswith("data:"):
                events.append(json.loads(line[5:]))
                held.release()
    assert [e["step"] for e in events if e["type"] == "step" and e["status"] == "succeeded"] == [
        "a",
        "b",
    ]
    assert 1 in [e["phase"] for e in events if e["type"] == "phase"]
    assert (events[-1]["type"], events[-1]["status"], events[-1]["settled"]) == (
        "run",
        "succeeded",
        2,
    )


def test_only_the_probes_are_open(shared_embedded):
    for token in (None, "wrong"):
        http = shared_embedded.http(shared_embedded.server, token)
        assert http.get("/health").json() == {"status": "ok", "version": __version__}
        assert http.get("/ready").json() == {"status": "ready", "degraded": {}}
        routes = [(op.method, op.path) for op in OPERATIONS]
        for method, path in [
            *routes,
            ("POST", "/mcp"),
            ("GET", "/openapi.json"),
            ("GET", "/v1/runs/x/events"),
        ]:
            refused = http.request(method, path)
            assert (refused.status_code, refused.json()["error"]["code"]) == (401, "unauthorized")


def test_with_no_admin_token_serve_makes_one_and_keeps_it_private(deploy):
    deployment = deploy(keys=())
    server = deployment.serve(MODELYARD_ADMIN_TOKEN=None)
    stored = deployment.folder / "home" / "admin-token"
    assert deployment.http(server, stored.read_text()).get("/v1/models").json()["object"] == "list"
    for file in (stored, stored.with_name("modelyard.db")):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert f"claude mcp add --transport http modelyard {server.url}/mcp" in server.output
    assert f"Dashboard: {server.url}/ " in server.output
    assert "No provider is set up" in server.output
    assert stored.read_text() not in server.output


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/consult", b'{"prompt": ', 400, "not valid JSON"),
        ("/v1/consult", b"[]", 400, "should be a JSON object"),
        ("/v1/consult", b"\xff\xfe", 400, "not UTF-8"),
        ("/v1/consult", b'{"prompt": "x", "\\ud800": 1}', 400, "unknown key"),
        ("/v1/consult", b'{"prompt": "x", "model": "nope"}', 400, "unknown model 'nope'"),
        ("/v1/consult?wait=soon", b'{"prompt": "x"}', 400, "wait should be"),
        ("/v1/plans", json.dumps({"plan": [task(n) for n in range(5001)]}), 413, "limit of 5,000"),
        ("/v1/runs/nope/cancel", b"", 404, "there is no run nope"),
        ("/v1/nothing", b"", 404, "/openapi.json"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_errors_have_one_shape(http, provider, path, body, status, message):
    refused = http.post(path, content=body)
    assert (refused.status_code, refused.json()["error"].keys()) == (status, {"code", "message"})
    assert message in refused.json()["error"]["message"]
    assert provider.calls == []


@pytest.mark.parametrize("path", ["/v1/consult", "/mcp"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_10_mb_is_refused_by_name(http, path, chunked):
    body = json.dumps({"prompt": "x" * 11_000_000}).encode()
    refused = http.post(path, content=iter([body]) if chunked else body)
    assert refused.status_code == 413
    assert "10 MB" in refused.json()["error"]["message"]


def test_a_large_chunked_body_with_a_bom_is_read_whole(http, provider):
    body = json.dumps({"prompt": "x" * 9_000_000, "model": "qwen"}).encode("utf-8-sig")
    assert (
        http.post("/v1/consult?wait=30", content=iter([body[:9], body[9:]])).json()["status"]
        == "succeeded"
    )
    assert len(provider.calls[0].text) == 9_000_000


def test_the_idempotency_header_joins_two_requests(http):
    request = {"json": {"prompt": "x", "model": "qwen"}, "headers": {"Idempotency-Key": "header-1"}}
    first, second = (http.post("/v1/consult?wait=30", **request).json()["id"] for _ in range(2))
    assert first == second


def test_openapi_describes_every_operation(http):
    document = http.get("/openapi.json").json()
    for operation in OPERATIONS:
        assert (
            document["paths"][operation.path][operation.method.lower()]["operationId"]
            == operation.name
        )
    body = document["paths"]["/v1/plans"]["post"]["requestBody"]["content"]["application/json"][
        "schema"
    ]
    assert body["properties"]["plan"]["properties"]["tasks"]["items"]["required"] == [
        "id",
        "description",
    ]
    assert document["security"] == [{"bearer": []}]
