"""A pause is not a death: sleeping laptops, a frozen database and a clock that jumps."""

import signal
import time
from contextlib import contextmanager

import pytest
from sqlalchemy import Engine, event

from tests.support.codex import runs, says
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold
from tests.support.servers import PostgresServer

QUICK = {"runs": {"lease_s": 2, "absent_after_s": 3}}
# Long enough for a lease to lapse, its worker to be forgotten, and the sweep to see both.
PAUSE_S = 7
JULIAN_DAY_OF_THE_EPOCH = 2440587.5


@contextmanager
def asleep(process):
    """Stop a process and all that it has started, as closing a laptop does."""
    process.freeze()
    children = process.descendants()
    try:
        for child in children:
            child.send_signal(signal.SIGSTOP)
        yield
    finally:
        for child in children:
            child.send_signal(signal.SIGCONT)
        process.thaw()


@pytest.fixture
def jump_clock():
    """Move the clock of every SQLite database that this process opens."""
    jumps = []

    def replace_clock(connection, _):
        if hasattr(connection, "create_function"):
            connection.create_function("julianday", 1, julian_day)

    def julian_day(_):
        return (time.time() + sum(jumps)) / 86400 + JULIAN_DAY_OF_THE_EPOCH

    event.listen(Engine, "connect", replace_clock)
    yield jumps.append
    event.remove(Engine, "connect", replace_clock)


def test_a_laptops_work_goes_on_after_it_has_slept(with_codex, provider, repo, tmp_path):
    cluster = with_codex(QUICK, cluster=True)
    on_laptop = ("--providers", "codex", "--owner", "admin", "--repo", repo.path)
    at_home = {"keys": (), "MODELYARD_HOME": str(tmp_path / "laptop")}
    cluster.worker()
    laptop, driver = cluster.worker(*on_laptop, **at_home), cluster.in_process()
    held = Hold(says("Done."))
    provider.always("codex", runs("echo once >> log.txt", then=held), task="Edit")
    provider.always("codex", runs("echo once >> log.txt", then=held), task="do write.")
    provider.always("codex", held)
    started = [
        driver.start_plan(task("write", model="codex"), repo_path=repo.path),
        driver.start("codex_rescue", prompt="Edit", repo_path=repo.path, write=True),
        driver.start("codex_rescue", prompt="Look", repo_path=repo.path, write=False),
    ]
    eventually(lambda: len(provider.calls) == 5)

    with asleep(laptop):
        # Not even a worker on the same machine takes the sleeper for dead.
        cluster.worker(*on_laptop, **at_home)
        time.sleep(PAUSE_S)
        assert "may be asleep" in driver.view(started[1]).steps[0].progress[-1]
    held.release()

    plan, *jobs = map(driver.wait, started)
    assert {run.status for run in (plan, *jobs)} == {"succeeded"}
    assert len(provider.calls) == 5
    assert repo.files_on(plan.result["branch"]["name"])["log.txt"] == "once"
    assert (repo.folder / "log.txt").read_text() == "once\n"


def test_a_paused_server_keeps_its_runs_and_their_time(with_codex, provider, repo):
    embedded = with_codex(QUICK | {"timeouts": {"attempt_s": PAUSE_S, "cli_s": PAUSE_S}})
    sleeper = embedded.serve("--repo", repo.path)
    driver = embedded.driver(sleeper)
    embedded.in_process(long_lived=True)
    provider.always("codex", codex := Hold(says("Done.")))
    provider.always("", model := Hold())
    started = [
        driver.start("consult_codex", prompt="Hi", repo_path=repo.path),
        driver.start("consult", prompt="Hi", model="deepseek", deadline_s=PAUSE_S),
    ]
    eventually(lambda: len(provider.in_flight) == 2)

    with asleep(sleeper):
        time.sleep(PAUSE_S + 1)
    time.sleep(0.5)  # for any timer that would fire on waking
    codex.release()
    model.release()
    assert [driver.wait(run_id).status for run_id in started] == ["succeeded"] * 2
    assert [call.aborted for call in provider.calls] == [False] * 2


def test_the_only_worker_that_has_a_model_keeps_its_call_through_a_pause(deploy, provider):
    provider.serve_local("qwen3")
    cluster = deploy(cluster=True, config={"runs": {"lease_s": 2}})
    cluster.worker("--providers", "openrouter")
    gpu, driver = cluster.worker("--providers", "local"), cluster.in_process()
    provider.always("local", held := Hold())
    run_id = driver.start("consult_local", prompt="Hi")
    eventually(lambda: provider.in_flight)
    with asleep(gpu):
        time.sleep(5)
    held.release()
    assert (driver.wait(run_id).status, len(provider.calls)) == ("succeeded", 1)


def test_a_frozen_database_aborts_no_live_call(deploy, provider):
    with (
        PostgresServer() as postgres,
        deploy(database_url=postgres.new_database(), config={"runs": {"lease_s": 3}}) as cluster,
    ):
        cluster.workers(3)
        driver = cluster.in_process()
        provider.always("", held := Hold())
        started = [driver.start_plan(task("a"), task("b"), task("c")) for _ in range(20)]
        eventually(lambda: len(provider.in_flight) == 60)
        for _ in range(2):
            time.sleep(4)  # until the workers judge leases again
            postgres.freeze()
            time.sleep(4)
            postgres.thaw()
        time.sleep(5)
        held.release()
        assert {driver.wait(run_id).status for run_id in started} == {"succeeded"}
    assert len(provider.calls) == 60


def test_a_jump_of_the_clock_aborts_no_call_and_ends_no_run(jump_clock, deploy, provider):
    driver = deploy(config=QUICK).in_process(long_lived=True)
    provider.always("", held := Hold())
    run_id = driver.start_plan(task("a"), task("b"), deadline_s=60)
    eventually(lambda: len(provider.in_flight) == 2)
    for seconds in (10, 2 * 86400, -60):
        time.sleep(3.3)
        jump_clock(seconds)
    time.sleep(4)
    held.release()
    assert (driver.wait(run_id).status, len(provider.calls)) == ("succeeded", 2)
