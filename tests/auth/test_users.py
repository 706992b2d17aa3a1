"""Tokens, roles, and who sees what."""

import secrets

import pytest

from modelyard.base.errors import Conflict, Forbidden, NotFound, Unauthorized
from tests.support.driver import task
from tests.support.processes import eventually


def new_user(deployment, server, **fields):
    name = f"user-{secrets.token_hex(3)}"
    return deployment.driver(server).call("add_user", name=name, **fields)


@pytest.mark.anyio
async def test_another_users_run_does_not_exist_on_any_interface(deployment):
    owner, other = (new_user(deployment, deployment.server) for _ in range(2))
    run = deployment.driver(deployment.server, owner.token).run_plan(task("a", model="opus"))
    http = deployment.http(deployment.server, other.token)
    path = f"/v1/runs/{run.id}"
    replies = [
        http.get(path),
        http.get(f"{path}/events"),
        http.post(f"{path}/cancel"),
        http.post(f"{path}/resume"),
    ]
    replies.append(http.post("/v1/consult", json={"prompt": "x", "continue_from": run.id}))
    assert [reply.status_code for reply in replies] == [404] * 5
    assert http.get("/v1/runs").json() == {"runs": []}
    async with deployment.mcp_http(deployment.server, other.token) as client:
        for tool in ("get_run", "cancel_run", "resume_run"):
            assert (
                "there is no run"
                in (await client.call_tool(tool, {"run_id": run.id})).content[0].text
            )
    shown = deployment.cli(
        "runs", "show", run.id, MODELYARD_URL=deployment.server.url, MODELYARD_TOKEN=other.token
    )
    assert (shown.returncode, shown.stdout) == (2, "")
    assert deployment.driver(deployment.server).view(run.id) == run


def test_idempotency_keys_and_spend_are_each_users_own(deployment):
    users = [new_user(deployment, deployment.server) for _ in range(2)]
    first, second = (deployment.driver(deployment.server, user.token) for user in users)
    run = first.ask(idempotency_key="same")
    assert second.ask(idempotency_key="same").id != run.id
    spend = first.call("router_stats").spend
    assert list(spend.by_user) == [users[0].name]
    for totals in (spend.by_user, spend.by_model, spend.by_day):
        assert [each.cost_usd for each in totals.values()] == [pytest.approx(run.cost_usd)]
    assert {user.name for user in users} <= deployment.driver(deployment.server).call(
        "router_stats"
    ).spend.by_user.keys()


def test_only_admins_manage_users(deployment, client):
    user = new_user(deployment, deployment.server)
    member = deployment.driver(deployment.server, user.token)
    for operation in ("add_user", "update_user", "renew_token", "revoke_user"):
        with pytest.raises(Forbidden):
            member.call(operation, name=user.name)
    client.call("update_user", name=user.name, role="admin")
    assert user.name in [each.name for each in member.call("list_users").users]
    for taken in (user.name, "admin"):
        with pytest.raises(Conflict):
            client.call("add_user", name=taken)
    with pytest.raises(NotFound):
        client.call("revoke_user", name="nobody")


def test_revoking_from_the_command_line_reaches_every_replica(deploy):
    cluster = deploy(cluster=True)
    servers = [cluster.serve(), cluster.serve()]
    token = cluster.cli("users", "add", "dev@example.com", "--budget", "20").stdout.strip()
    clients = [cluster.http(server, token) for server in servers]
    assert [client.get("/v1/runs").status_code for client in clients] == [200, 200]
    assert "revoked" in cluster.cli("users", "revoke", "dev@example.com").stdout
    eventually(lambda: all(client.get("/v1/runs").status_code == 401 for client in clients))
    renewed = cluster.cli("users", "token", "dev@example.com").stdout.strip()
    assert cluster.driver(servers[0], renewed).call("list_runs").runs == []
    with pytest.raises(Unauthorized):
        cluster.driver(servers[0], token).call("list_runs")


@pytest.mark.parametrize("path", ["/v1/runs", "/mcp"])
def test_host_and_origin_are_checked_behind_a_real_name(deploy, path):
    config = {
        "server": {
            "allowed_hosts": ["Yard.Example.com"],
            "allowed_origins": ["https://ide.example.com"],
        }
    }
    deployment = deploy(config=config)
    http = deployment.http(deployment.serve())

    def allowed(**headers):
        if path == "/mcp":
            ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
            reply = http.post(
                path, json=ping, headers=headers | {"Accept": "application/json, text/event-stream"}
            )
        else:
            reply = http.get(path, headers=headers)
        assert reply.status_code in (200, 403)
        return reply.status_code == 200

    assert allowed()
    assert allowed(Host="yard.example.com:443")
    assert allowed(Host="yard.example.com", Origin="https://yard.example.com")
    assert allowed(Host="yard.example.com", Origin="https://ide.example.com")
    assert not allowed(Host="rebound.example.net")
    assert not allowed(Host="yard.example.com", Origin="https://elsewhere.example.net")
    assert not allowed(Origin="null")
    assert http.get("/health", headers={"Host": "probe.internal"}).status_code == 200
