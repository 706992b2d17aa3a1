"""A run whose process has gone is adopted only by one with the same keys and providers."""

import signal
import time

import pytest

from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold

QUICK = {"runs": {"lease_s": 2}, "timeouts": {"drain_s": 0.1}}
WORK_KEY = {"OPENROUTER_API_KEY": "sk-work-0123456789"}
# A lease, and the time that a new process lets pass before it judges any.
ADOPTED_WITHIN_S = 4


def leave_a_plan(embedded, provider, ending):
    server = embedded.serve(**WORK_KEY)
    provider.on("", Hold(), task="do a.")
    run_id = embedded.driver(server).start_plan(task("a"), task("b", "a"))
    eventually(lambda: provider.in_flight)
    server.signal(ending)
    server.wait()
    return run_id


def keys_used(provider):
    return [call.headers["Authorization"].removeprefix("Bearer ") for call in provider.calls]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_waits_for_a_process_with_its_own_keys(deploy, provider, ending):
    embedded = deploy(config=QUICK, keys=["openrouter"])
    strangers = [
        embedded.in_process(long_lived=True, **differences)
        for differences in (
            {"OPENROUTER_API_KEY": "sk-home-0123456789"},
            {"OPENROUTER_API_KEY": None},
            WORK_KEY | {"LOCAL_MODEL_BASE_URL": f"{provider.url}/other"},
        )
    ]
    run_id = leave_a_plan(embedded, provider, ending)
    time.sleep(ADOPTED_WITHIN_S)
    waiting = strangers[0].view(run_id)
    assert (waiting.status, len(provider.calls)) == ("running", 1)
    assert "the same keys" in waiting.note

    assert embedded.in_process(long_lived=True, **WORK_KEY).wait(run_id).status == "succeeded"
    assert keys_used(provider) == [WORK_KEY["OPENROUTER_API_KEY"]] * 3


def test_resuming_a_run_takes_it_over_under_other_keys(deploy, provider):
    embedded = deploy(config=QUICK, keys=["openrouter"])
    run_id = leave_a_plan(embedded, provider, signal.SIGTERM)
    other = embedded.in_process(OPENROUTER_API_KEY="sk-new-0123456789")
    assert other.run("resume_run", run_id=run_id).status == "succeeded"
    assert keys_used(provider)[1:] == ["sk-new-0123456789"] * 2
