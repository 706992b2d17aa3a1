"""What an operator sees of a plan in which one step fails."""

import json
import signal
import socket
from urllib.parse import urlsplit

import httpx

from modelyard.dispatch.celery_app import RUN_STEP, create_celery
from tests.support.deployment import ADMIN_TOKEN, key_of
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import error

PROMPT = "planted-prompt"


def check_flower(flower, run):
    def ended_tasks():
        tasks = flower.get("/api/tasks").json().values()
        ended = [each for each in tasks if each["state"] in ("SUCCESS", "FAILURE")]
        return len(ended) == 5 and all(each["routing_key"] for each in ended) and ended

    tasks = eventually(ended_tasks, interval=0.1)
    shown = {each["kwargs"]: each for each in tasks}
    good, bad, after = (shown[f"run {run.id}, step {step.id}"] for step in run.steps)
    assert shown[f"run {run.id}"]["name"] == "modelyard.close_phase"
    assert (good["name"], good["state"]) == ("modelyard.run_step", "SUCCESS")
    assert good["routing_key"] == "modelyard.provider.openrouter"
    assert (bad["state"], bad["exception"]) == ("FAILURE", "StepFailed('gemini-flash')")
    assert "'skipped'" in after["result"]
    assert PROMPT not in str(tasks)
    assert flower.post(f"/api/task/revoke/{good['uuid']}").status_code == 403


def test_all_of_flower_but_its_health_check_needs_the_password(deploy):
    cluster = deploy(cluster=True)
    cluster.worker()
    cluster.env["FLOWER_BASIC_AUTH"] = ""  # as Compose passes a variable that is not set
    flower = cluster.flower()
    for path in ("/metrics", "/", "/workers", "/tasks/datatable", "/broker", "/api/tasks"):
        assert flower.get(path, auth=None).status_code == 401, path
    assert flower.get("/metrics", auth=("admin", "wrong")).status_code == 401
    assert "flower_worker_online" in flower.get("/metrics").text
    assert flower.get("/healthcheck", auth=None).status_code == 200


def send_bad_requests(server):
    """Libraries, not Modelyard, are the first to meet these."""
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(b"not HTTP\r\n\r\n")
        connection.recv(1)
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Accept": "application/json, */*"}
    for message in ({"id": 1, "method": "tools/call"}, {"method": "notifications/progress"}):
        body = {"jsonrpc": "2.0", "params": {"arguments": PROMPT}} | message
        httpx.post(f"{server.url}/mcp", json=body, headers=headers, trust_env=False)


def test_a_failed_step_shows_in_flower_and_the_logs_and_its_chord_still_fires(deploy, provider):
    cluster = deploy(cluster=True)
    (cluster.folder / "flowerconfig.py").write_text("raise SystemExit('it ran a stray file')")
    worker = cluster.spawn("worker", ready="worker_ready", keys=["openrouter", "gemini"])
    server, flower = cluster.serve(), cluster.flower()
    worker.wait_until_ready()
    provider.always("", error(400, f"{PROMPT} {key_of('openrouter')}"), task="do bad")

    tasks = [task("good"), task("bad", model="gemini-flash"), task("after", "bad")]
    run = cluster.driver(server).run(
        "execute_routing_plan", plan={"context": PROMPT, "tasks": tasks}
    )

    assert [phase.closed_by for phase in run.phases] == ["callback", "callback"]
    check_flower(flower, run)

    send_bad_requests(server)
    with create_celery(cluster.redis.url) as celery:
        celery.send_task(RUN_STEP, (run.id, "no-such-step", True), ignore_result=True)
    eventually(lambda: "raised unexpected" in worker.output)
    cluster.redis.kill()
    eventually(lambda: '"celery.' in worker.output and '"flower.' in cluster.processes[-1].output)
    worker.signal(signal.SIGTERM)
    eventually(lambda: "worker_draining" in worker.output)
    logs = "".join(process.output for process in cluster.processes)
    events = [json.loads(line) for line in logs.splitlines()]

    assert all({"event", "level", "timestamp"} <= event.keys() for event in events)
    assert "uvicorn.error" in {event.get("logger") for event in events}
    settled = {(e["run"], e["step"], e["status"]) for e in events if e["event"] == "step_settled"}
    assert settled == {(run.id, "good", "succeeded"), (run.id, "bad", "failed")}
    (crash,) = (event for event in events if event["event"] == "task_crashed")
    assert (crash["step"], crash["exception"].split()[-1]) == ("no-such-step", "NoResultFound")
    outcomes = {(e["step"], e["outcome"]) for e in events if e["event"] == "attempt"}
    assert outcomes == {("good", "ok"), ("bad", "rejected")}
    assert not [secret for secret in (PROMPT, "sk-planted", ADMIN_TOKEN) if secret in logs]
