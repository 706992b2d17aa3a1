"""Revoking a user stops all that they have going."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.auth.test_users import new_user
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold, delta, stream


def test_a_revoked_members_runs_stop_and_nobody_elses(deployment, client, provider):
    user = new_user(deployment, deployment.server)
    member = deployment.driver(deployment.server, user.token)
    provider.always("", held := Hold())
    chain = [task("s0"), *(task(f"s{n}", f"s{n - 1}") for n in range(1, 20))]
    theirs = [member.start_plan(*chain), member.start("consult", prompt="hi", model="deepseek")]
    mine = client.start_plan(task("mine"))
    eventually(lambda: len(provider.in_flight) == 3)

    client.call("revoke_user", name=user.name)
    for run in map(client.view, theirs):
        assert (run.status, run.error and run.error.code) == ("cancelled", "owner_revoked")
    eventually(lambda: len(provider.in_flight) == 1)
    held.release()
    assert client.wait(mine).status == "succeeded"
    assert len(provider.calls) == 3


def test_a_run_that_starts_after_its_owner_was_revoked_makes_no_call(deployment, client, provider):
    user = new_user(deployment, deployment.server)
    member = deployment.driver(deployment.server, user.token)
    waiting = member.run_plan(task("a", model="opus"), task("b", "a"))
    client.call("revoke_user", name=user.name)
    run = client.run("resume_run", run_id=waiting.id, outputs={"a": "done"})
    assert (run.status, provider.calls) == ("cancelled", [])

    client.call("renew_token", name=user.name)
    assert client.run("resume_run", run_id=waiting.id).status == "succeeded"


@pytest.mark.parametrize("streams", [False, True])
def test_a_revoked_members_open_chat_is_ended(deployment, client, provider, streams):
    user = new_user(deployment, deployment.server)
    http = deployment.http(deployment.server, user.token)
    held = Hold()
    provider.always("", stream(delta("so far"), held) if streams else held)
    body = {"model": "deepseek", "messages": [{"role": "user", "content": "hi"}], "stream": streams}
    with ThreadPoolExecutor() as threads:
        chat = threads.submit(http.post, "/v1/chat/completions", json=body, timeout=15)
        eventually(lambda: provider.in_flight)
        client.call("revoke_user", name=user.name)
        assert "revoked" in chat.result().text
    eventually(lambda: not provider.in_flight)
    assert len(provider.calls) == 1
