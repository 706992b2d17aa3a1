"""A cloud worker, a GPU host and a developer's laptop, each a real process."""

import pytest

from modelyard.base.errors import InvalidRequest
from tests.support.codex import runs, says
from tests.support.driver import statuses, task
from tests.support.processes import eventually
from tests.support.provider import Hold

QUICK = {"runs": {"lease_s": 2, "absent_after_s": 3}}


def pids(run):
    return {
        step.id: [int(attempt.worker.split("-")[-2]) for attempt in step.attempts]
        for step in run.steps
        if step.attempts
    }


def test_a_plan_spans_three_hosts_and_a_writer_waits_for_its_own(
    with_codex, provider, repo, tmp_path
):
    provider.serve_local("qwen3")
    cluster = with_codex(QUICK, cluster=True)
    on_laptop = ("--providers", "codex", "--owner", "dev", "--repo", repo.path)
    elsewhere = {"keys": (), "MODELYARD_HOME": str(tmp_path / "laptop")}
    started = [
        cluster.spawn("worker", *arguments, ready="worker_ready", **options)
        for arguments, options in [
            (("--providers", "openrouter,requesty"), {"keys": ["openrouter", "requesty"]}),
            (("--providers", "local"), {}),
            (on_laptop, elsewhere),
        ]
    ]
    server = cluster.serve()
    cloud, gpu, laptop = (worker.wait_until_ready() for worker in started)
    admin = cluster.driver(server)
    dev, other = (
        cluster.driver(server, admin.call("add_user", name=n).token) for n in ("dev", "other")
    )
    eventually(lambda: admin.call("list_local_models").servers)

    # Nobody else's prompt runs on the laptop, not even an admin's.
    for stranger in (other, admin):
        assert pids(stranger.run("consult_codex", prompt="Hi")) == {"answer": [cloud.pid]}
        with pytest.raises(InvalidRequest, match="has registered"):
            stranger.call("codex_review", repo_path=repo.path)

    provider.on("codex", *[runs("echo half > half.txt", then=Hold())] * 2, task="do write.")
    provider.always("codex", runs("ls > all.txt", then=says("Done.")), task="do write.")
    provider.always("codex", Hold())
    tasks = [
        task("design"),
        task("sum", "design", model="local"),
        task("write", "sum", model="codex"),
        task("read", "sum", model="codex") | {"write": False},
    ]
    run_id = dev.start_plan(*tasks, repo_path=repo.path)
    edit_id = dev.start("codex_rescue", prompt="Edit", repo_path=repo.path, write=True)
    eventually(lambda: len(provider.calls_for("do write.")) == 2 and len(provider.in_flight) == 3)
    laptop.kill()

    # What only reads falls back. What writes waits, because a silent laptop may only be asleep.
    eventually(lambda: statuses(dev.view(run_id))["read"] == "succeeded", interval=0.2)
    eventually(
        lambda: "waiting: no worker on" in str(dev.view(run_id).steps[3].progress), interval=0.2
    )
    assert dev.view(run_id).status == dev.view(edit_id).status == "running"

    returned = cluster.worker(*on_laptop, **elsewhere)
    assert "was not run again" in dev.wait(edit_id).error.message
    run = dev.wait(run_id)
    assert pids(run) == {
        "design": [cloud.pid],
        "sum": [gpu.pid],
        "write": [returned.pid],
        "read": [cloud.pid],
    }
    assert repo.files_on(run.result["branch"]["name"])["all.txt"] == "README.md\nall.txt"
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert len(provider.calls_for("Edit")) == 1


def test_a_shared_host_serves_everybody_and_an_owned_one_takes_no_other_step(
    with_codex, provider, repo
):
    cluster = with_codex(cluster=True)
    own = cluster.worker("--owner", "dev", "--providers", "openrouter")
    server = cluster.serve()
    admin = cluster.driver(server)
    dev = cluster.driver(server, admin.call("add_user", name="dev").token)
    waiting = admin.start("consult", prompt="Hi", model="deepseek")
    assert pids(dev.run_plan(task("a"), task("b", "a"))) == {"a": [own.pid], "b": [own.pid]}
    assert admin.view(waiting).status == "queued"
    assert "no worker" in admin.view(waiting).note

    provider.always("codex", says("hi"))
    shared = cluster.worker("--share", "--repo", repo.path)
    assert pids(admin.wait(waiting)) == {"answer": [shared.pid]}
    assert pids(dev.run("codex_rescue", prompt="Hi", repo_path=repo.path)) == {
        "codex": [shared.pid]
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--providers", "codex"], "add --owner USER, or --share"),
        (["--repo", "."], "add --owner USER, or --share"),
        (["--owner", "dev", "--repo", "."], "not in a git repository"),
    ],
)
def test_a_worker_is_told_whose_steps_its_host_may_run(with_codex, arguments, cause):
    done = with_codex().cli("worker", *arguments, MODELYARD_REDIS_URL="redis://127.0.0.1:1/0")
    assert done.returncode == 2
    assert cause in done.stderr
