"""A writing plan that ends unfinished leaves a partial branch, and nothing hidden."""

from sqlalchemy import delete, update

from modelyard.storage import tables
from tests.support.codex import runs
from tests.support.driver import statuses, task
from tests.support.processes import eventually
from tests.support.provider import Hold, error
from tests.workflows.plan.test_repo import writer


def start_and_stall(driver, provider, repo, *finished, **fields):
    """Start a plan, and wait until its last task is half done."""
    provider.always("codex", runs("echo half > half.txt", then=Hold()), task="do last.")
    last = task("last", *[each["id"] for each in finished[:1]], model="codex")
    run_id = driver.start_plan(*finished, last, repo_path=repo.path, **fields)
    eventually(lambda: len(provider.calls_for("do last.")) == 2)
    eventually(lambda: driver.view(run_id).steps_settled == 1 + len(finished))
    return run_id


def is_clean(repo):
    worktrees = repo.git("worktree", "list").splitlines()
    return not repo.git("for-each-ref", "refs/modelyard") and len(worktrees) == 1


def partial_branch(driver, run_id):
    return eventually(lambda: (driver.view(run_id).result or {}).get("branch"), timeout=10)


def test_a_cancelled_plan_leaves_a_partial_branch_and_can_be_resumed(laptop, provider, repo):
    run_id = start_and_stall(laptop, provider, repo, writer(provider, "a", "ls > a.txt"))
    laptop.call("cancel_run", run_id=run_id)
    assert set(repo.files_on(partial_branch(laptop, run_id)["name"])) == {"README.md", "a.txt"}
    assert is_clean(repo)

    repo.git("gc", "--prune=now")
    provider.reset()
    writer(provider, "last", "cp a.txt last.txt")
    whole = laptop.run("resume_run", run_id=run_id).result["branch"]["name"]
    assert set(repo.files_on(whole)) == {"README.md", "a.txt", "last.txt"}
    assert is_clean(repo)


def test_an_overdue_plan_keeps_work_that_conflicts_on_a_second_branch(laptop, provider, repo):
    rivals = [writer(provider, id, f"echo {id} > same.txt") for id in "ab"]
    run_id = start_and_stall(laptop, provider, repo, *rivals)
    overdue = update(tables.runs).values(deadline_at=1)
    laptop.portal.call(laptop.database.write, lambda sql: sql.execute(overdue).rowcount)

    assert "conflicts with it is on" in partial_branch(laptop, run_id)["summary"]
    branches = repo.git("branch", "--list", "modelyard/*", "--format=%(refname:short)").split()
    assert sorted(repo.files_on(branch)["same.txt"] for branch in branches) == ["a", "b"]
    assert (laptop.view(run_id).error.code, is_clean(repo)) == ("deadline_exceeded", True)


def test_a_failed_plan_leaves_no_hidden_refs(laptop, provider, repo):
    provider.always("codex", error(500), task="do bad.")
    tasks = writer(provider, "a", "ls > a.txt"), task("bad", model="codex")
    run = laptop.run_plan(*tasks, repo_path=repo.path)
    assert (statuses(run)["bad"], is_clean(repo)) == ("failed", True)


def test_the_command_that_cancels_a_dead_servers_plan_cleans_up(with_codex, provider, repo):
    embedded = with_codex()
    server = embedded.serve("--repo", repo.path)
    first = writer(provider, "a", "ls > a.txt")
    run_id = start_and_stall(embedded.driver(server), provider, repo, first)
    server.kill()
    assert embedded.cli("runs", "cancel", run_id).returncode == 0
    assert "a.txt" in repo.files_on(f"modelyard/{run_id}-partial-1")
    assert is_clean(repo)


def test_a_host_that_was_away_cleans_up_after_a_plan_that_is_pruned(with_codex, provider, repo):
    cluster = with_codex({"runs": {"retention_days": 1}}, cluster=True)
    host, driver = cluster.worker("--share", "--repo", repo.path), cluster.in_process()
    run_id = start_and_stall(driver, provider, repo, writer(provider, "a", "ls > a.txt"))
    host.kill()
    driver.call("cancel_run", run_id=run_id)
    # As if an earlier release, which queued no cleanup, had ended it long ago.
    for change in (
        delete(tables.cleanups),
        update(tables.runs).values(created_at=1, finished_at=1),
    ):
        driver.portal.call(driver.database.write, lambda sql, change=change: sql.execute(change))
    driver.portal.call(driver.frontend.core.sweeper.prune)
    assert driver.call("list_runs").runs == []

    cluster.worker("--share", "--repo", repo.path)
    eventually(lambda: is_clean(repo), timeout=10)
    assert "a.txt" in repo.files_on(f"modelyard/{run_id}-partial-1")
