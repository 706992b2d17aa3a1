"""What must not leave: prompts under local_only, and keys anywhere."""

import json

import pytest
from sqlalchemy import create_engine, make_url, select

from modelyard.base.errors import InvalidRequest
from modelyard.storage.tables import metadata
from tests.support.deployment import EVERY_KEY, key_of
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import answer, error, reply


@pytest.fixture
def with_local(deploy, provider):
    provider.serve_local("phi")
    return deploy().in_process()


def providers_called(provider):
    return {call.provider for call in provider.calls}


def test_local_only_holds_through_fallback(with_local, provider):
    provider.always("local", error(500))
    run = with_local.run("consult_local", prompt="secret", local_only=True)
    assert (run.status, providers_called(provider)) == ("failed", {"local"})


@pytest.mark.parametrize("unattended", [False, True])
def test_local_only_holds_for_every_route(with_local, unattended):
    for task_type in ("code", "docs", "script", "debug", "security", "research", "architecture"):
        for complexity in range(0, 11, 2):
            steering = {"task_type": task_type, "complexity": complexity, "unattended": unattended}
            route = with_local.call("route", prompt="x", local_only=True, **steering)
            assert [rung.provider for rung in route.rungs] in (
                ["local"],
                ["local" if unattended else "caller"],
            )


def test_local_only_holds_through_planning_and_follows_the_plan(with_local, provider):
    provider.on("", answer("not a plan"))
    plan = with_local.run("analyze_requirements", requirements="secret", local_only=True).result
    assert (
        with_local.run("execute_routing_plan", plan=json.dumps(plan), unattended=True).status
        == "succeeded"
    )
    assert providers_called(provider) == {"local"}


def test_local_only_follows_a_conversation(with_local, provider):
    first = with_local.ask("local", local_only=True)
    with pytest.raises(InvalidRequest, match="local_only forbids"):
        with_local.run("consult_glm", prompt="and?", continue_from=first.id)
    provider.always("local", error(500))
    with_local.ask(None, continue_from=first.id)
    assert providers_called(provider) == {"local"}


def test_local_only_refuses_a_named_hosted_model(with_local):
    with pytest.raises(InvalidRequest, match="task 'a': 'deepseek' is a hosted model"):
        with_local.run_plan(task("a"), local_only=True)


def test_local_only_with_no_local_server_hands_back(embedded_client, provider):
    run = embedded_client.ask(None, local_only=True, unattended=True)
    assert ("no local server" in run.result["failureReason"], provider.calls) == (True, [])


def test_a_planted_key_is_in_no_reply_log_message_flower_page_or_row(deploy, provider):
    cluster = deploy(cluster=True)
    cluster.worker()
    server, flower = cluster.serve(), cluster.flower()
    driver, http = cluster.driver(server), cluster.http(server)
    token = driver.call("add_user", name="dev").token
    provider.always("glm", error(401, f"Incorrect key {key_of('glm')}"))
    provider.always("gemini", reply(f"<html>Bearer {key_of('gemini')}</html>".encode(), 502))
    provider.always("requesty", error(400, "x" * 390 + key_of("requesty"), code=key_of("requesty")))
    provider.always("openrouter", answer(f"Your key is {key_of('openrouter')}"))
    with cluster.redis.client() as redis, redis.monitor() as monitor:
        tasks = [task("a", model="glm"), task("b", "a"), task("c", model="gemini-pro")]
        run = driver.run("execute_routing_plan", plan={"context": "planted-prompt", "tasks": tasks})
        redis.echo("the-end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO the-end"))
    listed = eventually(lambda: (t := flower.get("/api/tasks").json()) and len(t) >= 5 and t)
    in_celery = [*commands, json.dumps(listed), *(flower.get(f"/task/{id}").text for id in listed)]
    logs = [process.output for process in cluster.processes]
    replies = [
        run.model_dump_json(),
        *(http.get(path).text for path in ("/v1/stats", "/v1/models", "/v1/doctor")),
    ]
    database = create_engine(
        make_url(cluster.env["MODELYARD_DATABASE_URL"]).set(drivername="postgresql+psycopg")
    )
    with database.connect() as sql:
        rows = [str(sql.execute(select(table)).all()) for table in metadata.sorted_tables]
    database.dispose()

    assert any("modelyard.run_step" in command for command in commands)
    assert "[key]" in replies[0]
    everything = "\n".join(in_celery + logs + replies + rows)
    assert not [
        secret for secret in (*map(key_of, EVERY_KEY), "sk-planted", token) if secret in everything
    ]
    assert "planted-prompt" not in "\n".join(in_celery + logs)
