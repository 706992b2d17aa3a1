"""The migrations build the tables that the code expects."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from modelyard.base.errors import ConfigError
from modelyard.storage.migrate import HEAD, MIGRATIONS
from modelyard.storage.tables import metadata


def test_head_is_the_newest_migration():
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == HEAD


@pytest.mark.parametrize("cluster", [False, True])
def test_processes_that_start_together_migrate_once_to_the_declared_tables(deploy, cluster):
    deployment = deploy(cluster=cluster)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: deployment.cli("migrate"), range(3)))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3
    driver = deployment.in_process()
    differences = driver.portal.call(
        driver.database.read,
        lambda sql: compare_metadata(MigrationContext.configure(sql), metadata),
    )
    assert differences == []


def test_a_database_from_a_newer_release_is_left_alone(deploy):
    deployment = deploy()
    driver = deployment.in_process()
    newer = "UPDATE alembic_version SET version_num = '9999'"
    driver.portal.call(driver.database.write, lambda sql: sql.exec_driver_sql(newer).rowcount)
    with pytest.raises(ConfigError, match=r"revision 9999.*upgrade Modelyard"):
        deployment.in_process()
