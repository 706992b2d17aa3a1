"""Breakers and quality stats, in one process and across replicas."""

import time

import pytest

from tests.support.driver import outcomes
from tests.support.processes import eventually
from tests.support.provider import Hold, error

FLASH = "openrouter:deepseek/deepseek-v4-flash"


def trip(driver, provider):
    provider.on("openrouter", *[error(500)] * 3)
    for _ in range(3):
        driver.ask()


def state(driver):
    breaker = driver.call("router_stats").health.get(FLASH)
    return breaker and breaker.state


@pytest.fixture(params=["embedded", "cluster"])
def quick(request, deploy):
    """A deployment whose breakers half-open after two seconds."""
    deployment = deploy(cluster=request.param == "cluster", config={"breaker": {"open_s": 2}})
    if deployment.is_cluster:
        deployment.workers(2)
    return deployment.in_process()


def test_a_half_open_breaker_admits_one_probe_whose_end_decides(quick, provider):
    trip(quick, provider)
    for probe_reply, state_after in ((error(500), "open"), (None, None)):
        eventually(lambda: state(quick) == "half-open")
        provider.reset()
        provider.always("openrouter", probe := Hold(probe_reply))
        runs = [quick.start("consult", prompt="hello", model="deepseek") for _ in range(8)]
        eventually(lambda: len(provider.calls) == 8)
        assert provider.rungs.count(FLASH) == 1
        probe.release()
        assert {quick.wait(run).status for run in runs} == {"succeeded"}
        assert state(quick) == state_after


def test_a_breaker_that_one_replica_opens_is_honoured_by_the_next(deploy, provider):
    cluster = deploy(cluster=True)
    first, driver = cluster.worker(), cluster.in_process()
    trip(driver, provider)
    first.kill()
    cluster.worker()
    assert [attempt.model for attempt in driver.ask().steps[0].attempts] == [
        "requesty:fireworks/deepseek-v4-flash"
    ]
    assert cluster.in_process().call("router_stats").health[FLASH].model_dump() == {
        "state": "open",
        "recentFailures": 3,
    }


def test_openrouters_models_have_a_breaker_each(embedded_client, provider):
    trip(embedded_client, provider)
    assert embedded_client.ask("qwen").result["model"].startswith("openrouter:")
    listed = {model.id: model for model in embedded_client.call("list_available_models").data}
    assert (listed["deepseek"].status, listed["deepseek"].owned_by) == (
        "ready, by fallback",
        "requesty",
    )


def test_a_success_clears_the_count(embedded_client, provider):
    for _ in range(2):
        provider.on("openrouter", error(500), error(500))
        assert [outcomes(embedded_client.ask())[0] for _ in range(3)] == [
            "unavailable",
            "unavailable",
            "ok",
        ]


def test_failures_outside_the_window_do_not_count(deploy, provider):
    embedded_client = deploy(config={"breaker": {"window_s": 0.2}}).in_process()
    provider.always("openrouter", error(500))
    for _ in range(4):
        assert outcomes(embedded_client.ask()) == ["unavailable", "ok"]
        time.sleep(0.21)


def test_a_late_success_does_not_close_an_open_breaker(embedded_client, provider):
    provider.on("openrouter", slow := Hold())
    early = embedded_client.start("consult", prompt="hello", model="deepseek")
    eventually(lambda: provider.calls)
    trip(embedded_client, provider)
    slow.release()
    assert embedded_client.wait(early).result["model"] == FLASH
    assert state(embedded_client) == "open"


def test_quality_is_kept_by_model_and_task_type_and_rebuilt_after_a_wipe(deploy, provider):
    cluster = deploy(cluster=True)
    cluster.worker()
    driver = cluster.in_process()
    assert driver.call("router_stats").quality == {}
    provider.on("openrouter", error(500))
    for task_type in ("docs", "docs", "debug", "debug"):
        driver.ask(task_type=task_type)
    before = driver.call("router_stats").quality
    assert (before[FLASH].overall.total, before[FLASH].overall.successRate) == (4, 0.75)
    assert {name: of.successRate for name, of in before[FLASH].byTaskType.items()} == {
        "docs": 0.5,
        "debug": 1,
    }
    cluster.redis.wipe()
    assert driver.call("router_stats").quality == before
    narrowed = driver.call("router_stats", model="deepseek", task_type="debug").quality
    assert {name: list(of.byTaskType) for name, of in narrowed.items()} == {FLASH: ["debug"]}


def test_embedded_processes_see_each_others_stats(deploy):
    deployment = deploy()
    first, second = deployment.in_process(), deployment.in_process()
    first.ask()
    assert second.call("router_stats").quality[FLASH].overall.total == 1
