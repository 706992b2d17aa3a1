"""Limits that hold across workers, and room for everybody."""

from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold, error


def wide(count, **options):
    return [task(f"t{n}", **options) for n in range(count)]


def test_a_providers_concurrency_limit_holds_across_workers_and_leaves_room_for_consults(
    deploy, provider
):
    cluster = deploy(cluster=True, config={"providers": {"openrouter": {"max_concurrency": 4}}})
    cluster.workers(2)
    driver = cluster.in_process()
    provider.always("", held := Hold(), task="do t")
    run_id = driver.start_plan(*wide(20))
    eventually(lambda: len(provider.in_flight) == 3)
    assert driver.ask().status == "succeeded"
    held.release()
    assert driver.wait(run_id).status == "succeeded"
    assert (provider.most_in_flight, {call.provider for call in provider.calls}) == (
        4,
        {"openrouter"},
    )


def test_a_killed_workers_slots_come_free(deploy, provider):
    cluster = deploy(
        cluster=True,
        config={"providers": {"openrouter": {"max_concurrency": 1}}, "runs": {"lease_s": 2}},
    )
    doomed, driver = cluster.worker(), cluster.in_process()
    provider.on("", Hold())
    run_id = driver.start_plan(task("a"))
    eventually(lambda: provider.calls)
    cluster.worker()
    doomed.kill()
    assert driver.wait(run_id).status == "succeeded"


def test_a_rate_limit_holds_across_workers_and_waiting_steps_hold_no_slot(deploy, provider):
    cluster = deploy(cluster=True, config={"providers": {"openrouter": {"requests_per_minute": 6}}})
    cluster.workers(2, "--concurrency", "2")
    driver = cluster.in_process()
    run_id = driver.start_plan(*wide(12), task("elsewhere", model="gemini-pro"))
    eventually(lambda: driver.view(run_id).steps_settled == 6)
    assert driver.ask().status == "succeeded"
    assert driver.wait(run_id, timeout=2).steps[-1].status == "succeeded"
    assert sum(call.provider == "openrouter" for call in provider.calls) == 6


def test_one_429_makes_every_step_wait(deploy, provider):
    cluster = deploy(cluster=True)
    cluster.workers(2)
    driver = cluster.in_process()
    provider.on("", error(429, headers={"Retry-After": "4"}))
    first = driver.start_plan(*wide(1))
    eventually(lambda: driver.view(first).steps[0].attempts)
    assert driver.run_plan(*wide(40)).status == driver.wait(first).status == "succeeded"
    refused, *later = provider.calls
    assert len(later) == 41
    assert min(call.started for call in later) >= refused.started + 4


def test_a_consult_is_answered_while_plans_fill_every_slot(deploy, provider):
    cluster = deploy(cluster=True)
    cluster.worker("--concurrency", "5")
    driver = cluster.in_process()
    provider.always("", Hold(), task="do t")
    driver.start_plan(*wide(300))
    eventually(lambda: len(provider.in_flight) == 5)
    assert driver.ask().status == "succeeded"
    assert len(provider.in_flight) == 5


def test_each_user_has_a_window_of_their_own(deploy, provider):
    deployment = deploy(config={"runs": {"steps_per_user": 3}})
    server = deployment.serve()
    admin = deployment.driver(server)
    other = deployment.driver(server, admin.call("add_user", name="other").token)
    provider.always("", held := Hold(), task="do t")
    run_id = admin.start_plan(*wide(30))
    eventually(lambda: len(provider.in_flight) == 3)
    assert other.run_plan(task("a"), task("b")).status == admin.ask().status == "succeeded"
    assert len(provider.calls_for("do t")) == 3
    held.release()
    assert admin.wait(run_id).status == "succeeded"
