"""Which worker a step runs on."""

import pytest

from modelyard.base.errors import ConfigError
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import error


def workers_of(run):
    return [attempt.worker.split("-")[-2] for step in run.steps for attempt in step.attempts]


def test_a_step_moves_to_the_worker_that_serves_its_next_rung(deploy, provider):
    provider.serve_local("phi")
    cluster = deploy(cluster=True)
    gpu = cluster.worker("--providers", "local")
    cloud = cluster.worker("--providers", "requesty")
    provider.on("local", error(500), task="do b.")
    run = cluster.in_process().run_plan(
        task("a", model="local"), task("b", "a", model="local"), task("c", "b"), local_only=False
    )
    assert provider.rungs[:3] == ["local:phi", "local:phi", "requesty:fireworks/deepseek-v4-flash"]
    assert workers_of(run) == [str(worker.pid) for worker in (gpu, gpu, cloud, cloud)]
    assert {phase.closed_by for phase in run.phases} == {"callback"}


def test_with_no_worker_a_run_stays_queued_and_says_why(deploy):
    cluster = deploy(cluster=True)
    driver = cluster.in_process()
    run = driver.wait(driver.start("consult", prompt="hello", model="deepseek"), timeout=0.5)
    assert run.status == "queued"
    assert "no worker is alive" in run.note
    cluster.worker()
    assert driver.wait(run.id).status == "succeeded"


def test_a_front_end_with_no_keys_lists_what_workers_register(deploy, provider):
    provider.serve_local("phi")
    cluster = deploy(cluster=True)
    driver = cluster.in_process()
    cluster.worker(keys=["gemini"])
    eventually(lambda: driver.call("list_local_models").servers)
    available = {model.id for model in driver.call("list_available_models").data if model.available}
    assert {"gemini-pro", "local:phi"} <= available
    assert "deepseek" not in available


def test_a_worker_told_to_serve_a_provider_it_has_no_key_for_says_so(deploy):
    result = deploy(cluster=True).cli("worker", "--providers", "glm")
    assert (result.returncode, result.stderr) == (2, "modelyard: glm has no key: set GLM_API_KEY\n")


def test_a_process_whose_redis_serves_another_database_refuses_to_start(deploy, postgres):
    cluster = deploy(cluster=True)
    cluster.in_process()
    with pytest.raises(ConfigError, match="another Modelyard database"):
        cluster.in_process(MODELYARD_DATABASE_URL=postgres.new_database())


def test_a_cluster_on_one_host_can_keep_its_record_in_sqlite(deploy):
    cluster = deploy(cluster=True)
    del cluster.env["MODELYARD_DATABASE_URL"]
    cluster.workers(2)
    run = cluster.in_process().run_plan(task("a"), *(task(f"t{n}", "a") for n in range(30)))
    assert (run.status, {phase.closed_by for phase in run.phases}) == ("succeeded", {"callback"})
