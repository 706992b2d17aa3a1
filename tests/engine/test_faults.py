"""Workers die, servers restart, and every acknowledged run still finishes."""

import signal
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from tests.support.driver import statuses, task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer
from tests.support.servers import PostgresServer

SHORT_LEASES = {"runs": {"lease_s": 3}}
CHAIN = [task("a"), task("b", "a"), task("c", "b")]
# A worker logs nothing when a report into a chord fails. Celery sends this signal after the report.
LOG_TASK_ENDS = """
import os
from celery.signals import task_postrun

@task_postrun.connect
def log_end(kwargs, state, **_):
    if state != "IGNORED":
        os.write(2, f"task ended: {kwargs.get('run_id')} {kwargs.get('step_id')}\\n".encode())
"""


def tasks_called(provider):
    return [call.task.removeprefix("do ").rstrip(".") for call in provider.calls]


def start_and_hold_b(driver, provider, then=None):
    provider.on("", held := Hold(then), task="do b.")
    run_id = driver.start_plan(*CHAIN)
    eventually(lambda: provider.calls_for("do b."))
    return run_id, held


def is_listening(server):
    connections = psutil.Process(server.pid).net_connections()
    return any(each.status == psutil.CONN_LISTEN for each in connections)


def wait_for_a_lease_renewal(embedded):
    with closing(sqlite3.connect(embedded.folder / "home" / "modelyard.db")) as database:

        def expiries():
            return database.execute("SELECT due_at FROM steps WHERE status = 'running'").fetchall()

        before = expiries()
        eventually(lambda: expiries() > before)


@pytest.fixture
def cluster(deploy):
    return deploy(cluster=True, config=SHORT_LEASES)


def test_a_plan_resumes_after_its_worker_dies(cluster, provider):
    doomed, driver = cluster.worker(), cluster.in_process()
    run_id, _ = start_and_hold_b(driver, provider)
    cluster.worker()
    # Step b starts once a is stored, which is before a reports into its chord.
    eventually(lambda: driver.view(run_id).phases[0].closed_by)
    doomed.kill()
    run = driver.wait(run_id)
    assert (run.status, tasks_called(provider)) == ("succeeded", ["a", "b", "b", "c"])
    assert {phase.closed_by for phase in run.phases} == {"callback"}


def test_a_frozen_worker_that_wakes_cannot_overwrite_a_newer_result(cluster, provider):
    frozen, driver = cluster.worker(), cluster.in_process()
    run_id, held = start_and_hold_b(driver, provider, then=answer("stale"))
    frozen.freeze()
    held.release()
    cluster.worker()
    finished = driver.wait(run_id)
    frozen.thaw()
    eventually(lambda: len(driver.view(run_id).steps[1].attempts) == 2)
    assert driver.view(run_id).steps[1].output == finished.steps[1].output != "stale"
    assert tasks_called(provider) == ["a", "b", "b", "c"]


def test_a_step_that_outlasts_its_lease_many_times_runs_once(cluster, provider):
    cluster.workers(2)
    run = cluster.in_process().run_plan(task("slow", sleep=8))
    assert (run.status, len(provider.calls)) == ("succeeded", 1)


def test_sigterm_drains_so_a_rolling_restart_pays_for_nothing_twice(cluster, provider):
    old, driver = cluster.worker(), cluster.in_process()
    run_id, held = start_and_hold_b(driver, provider)
    new = cluster.worker()
    old.signal(signal.SIGTERM)
    eventually(lambda: "worker_draining" in old.output)
    time.sleep(5)  # longer than a lease, which must be renewed while the worker drains
    held.release()
    assert old.wait() == 0
    run = driver.wait(run_id)
    assert tasks_called(provider) == ["a", "b", "c"]
    assert f"-{new.pid}-" in run.steps[2].attempts[0].worker


def test_a_call_that_outlasts_the_grace_is_given_to_another_worker(deploy, provider):
    cluster = deploy(cluster=True, config={"timeouts": {"drain_s": 0.5}, "runs": {"lease_s": 600}})
    old, driver = cluster.worker(), cluster.in_process()
    run_id, _ = start_and_hold_b(driver, provider)
    cluster.worker()
    old.signal(signal.SIGTERM)
    assert (old.wait(), driver.wait(run_id).status) == (0, "succeeded")


def test_a_step_that_keeps_killing_workers_fails(deploy, provider):
    cluster = deploy(cluster=True, config={"runs": {"lease_s": 2, "max_lost_leases": 2}})
    provider.always("", Hold(), task="do b.")
    driver = cluster.in_process()
    run_id = driver.start_plan(*CHAIN)
    for tries in (1, 2):
        worker = cluster.worker()
        eventually(lambda: len(provider.calls_for("do b.")) == tries)  # noqa: B023
        worker.kill()
    cluster.worker()
    run = driver.wait(run_id)
    assert statuses(run) == {"a": "succeeded", "b": "failed", "c": "skipped"}
    assert "its worker died 2 times" in run.error.message


@pytest.mark.parametrize("fault", ["wiped", "restarted", "frozen"])
def test_runs_finish_and_nothing_hangs_when_redis_is(cluster, provider, fault):
    cluster.worker()
    server = cluster.serve()
    driver, http = cluster.driver(server), cluster.http(server)
    run_id, held = start_and_hold_b(driver, provider)
    {"wiped": cluster.redis.wipe, "restarted": cluster.redis.kill, "frozen": cluster.redis.freeze}[
        fault
    ]()
    accepted_meanwhile = driver.start("consult", prompt="meanwhile", model="deepseek")
    held.release()
    eventually(lambda: statuses(driver.view(run_id))["b"] == "succeeded")
    if fault != "wiped":
        ready = http.get("/ready")
        assert (ready.status_code, list(ready.json()["degraded"])) == (200, ["redis"])
        cluster.redis.thaw() if fault == "frozen" else cluster.redis.start()
    assert driver.wait(run_id).status == driver.wait(accepted_meanwhile).status == "succeeded"
    assert sorted(tasks_called(provider)) == ["a", "b", "c", "meanwhile"]
    eventually(lambda: http.get("/ready").json()["status"] == "ready")


def test_a_paid_answer_outlives_a_restart_of_postgresql(deploy, provider):
    with PostgresServer() as postgres:
        cluster = deploy(database_url=postgres.new_database(), config=SHORT_LEASES)
        cluster.workers(2)
        server = cluster.serve()
        driver, http = cluster.driver(server), cluster.http(server)
        run_id, held = start_and_hold_b(driver, provider)
        postgres.stop()
        held.release()
        ready = http.get("/ready")
        assert (ready.status_code, list(ready.json()["degraded"])) == (503, ["database"])
        assert http.post("/v1/consult", json={"prompt": "hello"}).status_code == 503
        time.sleep(4)  # every lease lapses
        postgres.start().wait_until_ready()
        assert (driver.wait(run_id).status, tasks_called(provider)) == (
            "succeeded",
            ["a", "b", "c"],
        )


def test_a_run_outlives_the_front_end_that_acknowledged_it_even_unpublished(cluster):
    cluster.worker()
    server = cluster.serve()
    cluster.redis.freeze()
    run_id = cluster.driver(server).start_plan(*CHAIN)
    server.kill()
    cluster.redis.thaw()
    assert cluster.in_process().wait(run_id).status == "succeeded"


def test_embedded_mode_resumes_its_runs_after_kill_9(deploy, provider):
    embedded_client = deploy(config=SHORT_LEASES)
    server = embedded_client.serve()
    run_id, _ = start_and_hold_b(embedded_client.driver(server), provider)
    server.kill()
    one_shot = embedded_client.in_process()
    assert one_shot.wait(run_id, timeout=5).status == "running"
    assert tasks_called(provider) == ["a", "b"]
    embedded_client.serve()
    assert (one_shot.wait(run_id).status, tasks_called(provider)) == (
        "succeeded",
        ["a", "b", "b", "c"],
    )


def test_a_command_that_resumes_an_orphaned_run_takes_it_over(deploy, provider):
    embedded_client = deploy(config=SHORT_LEASES)
    server = embedded_client.serve()
    run_id, _ = start_and_hold_b(embedded_client.driver(server), provider)
    server.kill()
    assert embedded_client.in_process().run("resume_run", run_id=run_id).status == "succeeded"
    assert tasks_called(provider) == ["a", "b", "b", "c"]


def test_an_embedded_server_drains_and_the_next_one_goes_on(deploy, provider):
    embedded_client = deploy()
    server = embedded_client.serve()
    run_id, held = start_and_hold_b(embedded_client.driver(server), provider)
    server.signal(signal.SIGTERM)
    eventually(lambda: not is_listening(server))
    # The drain begins a moment after the port closes, and the first renewal may come in between.
    for _ in range(2):
        wait_for_a_lease_renewal(embedded_client)
    held.release()
    assert (server.wait(), tasks_called(provider)) == (0, ["a", "b"])
    assert embedded_client.in_process(long_lived=True).wait(run_id).status == "succeeded"
    assert tasks_called(provider) == ["a", "b", "c"]
    assert "Traceback" not in server.output


def test_one_embedded_process_can_cancel_anothers_run(deploy, provider):
    embedded_client = deploy()
    first, second = embedded_client.in_process(), embedded_client.in_process(long_lived=True)
    run_id, _ = start_and_hold_b(first, provider)
    second.call("cancel_run", run_id=run_id)
    assert first.wait(run_id).status == "cancelled"
    eventually(lambda: provider.calls[-1].aborted)


def test_steps_that_end_while_redis_is_down_give_their_threads_back(cluster, provider, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LOG_TASK_ENDS)
    # Four threads, which two outages would use up.
    worker = cluster.worker("--concurrency", "2", PYTHONPATH=str(tmp_path))
    driver = cluster.in_process()
    for _ in range(2):
        provider.on("", held := Hold(), held)
        run_id = driver.start_plan(task("a"), task("b"))
        eventually(lambda: len(provider.in_flight) == 2)
        cluster.redis.kill()
        held.release()
        eventually(lambda: driver.view(run_id).steps_settled == 2)  # noqa: B023
        for step in "ab":
            eventually(lambda: f"task ended: {run_id} {step}" in worker.output)  # noqa: B023
        cluster.redis.start().wait_until_ready()
    assert driver.wait(driver.start("consult", prompt="hi", model="deepseek"), 20).status == (
        "succeeded"
    )
    # A thread is lost only if Celery's second try fails too, which Redis may be back in time for.
    assert "Exception raised outside body" not in worker.output
