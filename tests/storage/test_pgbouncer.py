"""A cluster works through the real PgBouncer in transaction mode, from its first migration on."""

from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.support.driver import task
from tests.support.servers import PgBouncer

SESSION_SETTINGS = "SELECT name FROM pg_settings WHERE source = 'session'"


def test_a_cluster_migrates_runs_and_reads_through_pgbouncer(deploy, postgres):
    with PgBouncer(postgres.new_database()) as pooler, deploy(database_url=pooler.url) as cluster:
        cluster.workers(2)  # they start together, so both find the database empty
        server = cluster.serve()
        run = cluster.driver(server).run_plan(*[task(f"t{number}") for number in range(30)])
        assert run.status == "succeeded"

        http = cluster.http(server)
        with ThreadPoolExecutor(8) as readers:
            replies = list(readers.map(http.get, [f"/v1/runs/{run.id}"] * 100))
        assert {reply.status_code for reply in replies} == {200}

        # Other programs share these sessions, so nothing of ours may stay in them.
        with psycopg.connect(pooler.url, autocommit=True, prepare_threshold=None) as other:
            assert [*other.execute(SESSION_SETTINGS).fetchall() for _ in range(8)] == []
