"""Old runs go only when asked to, and their spend stays."""

import pytest
from sqlalchemy import func, select, update

from modelyard.storage.tables import attempts, runs
from tests.support.driver import task


@pytest.mark.parametrize("cluster", [False, True])
@pytest.mark.parametrize("days", [None, 30])
def test_retention_prunes_only_finished_old_runs(deploy, cluster, days):
    deployment = deploy(cluster=cluster, config={"runs": {"retention_days": days}} if days else {})
    deployment.workers(1 if cluster else 0)
    driver = deployment.in_process()
    forty_days = 40 * 86400
    old, waiting = driver.run_plan(task("a"), task("b")), driver.run_plan(task("a", model="opus"))
    age = update(runs).values(
        created_at=runs.c.created_at - forty_days, finished_at=runs.c.finished_at - forty_days
    )
    driver.portal.call(driver.database.write, lambda sql: sql.execute(age).rowcount)
    new = driver.ask()
    spend = driver.call("router_stats").spend

    driver.portal.call(driver.frontend.core.sweeper.prune)

    assert {run.id for run in driver.call("list_runs").runs} == {new.id, waiting.id} | (
        set() if days else {old.id}
    )
    stored = driver.portal.call(
        driver.database.read, lambda sql: sql.scalar(select(func.count(attempts.c.id)))
    )
    assert stored == (1 if days else 3)
    assert driver.call("router_stats").spend == spend
