"""What is acknowledged is on disk, and what was paid for waits until the disk has room."""

import resource

import psutil
import psycopg
import pytest
from sqlalchemy import Engine, event

from modelyard.storage import database
from tests.support.processes import eventually
from tests.support.provider import Hold, answer

WAITS_FOR_THE_DISK = 2  # SQLite's number for `synchronous = FULL`


@pytest.fixture
def synchronous_levels():
    """Each statement that is sent to SQLite, with the level of the commit that will hold it."""
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append((statement, cursor.connection.execute("PRAGMA synchronous").fetchone()[0]))

    event.listen(Engine, "before_cursor_execute", note)
    yield lambda *parts: {level for text, level in seen if all(part in text for part in parts)}
    event.remove(Engine, "before_cursor_execute", note)


def limit_file_size(process, size):
    """With a size of 0 the process can write to no file, its log included, as on a full disk."""
    psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def degraded(http):
    return list(http.get("/ready").json()["degraded"])


def test_runs_answers_and_users_wait_for_the_disk_and_claims_and_heartbeats_do_not(
    synchronous_levels, embedded_client
):
    embedded_client.ask()
    embedded_client.call("add_user", name="ada")
    for table in ("runs", "attempts", "users"):
        assert synchronous_levels(f"INSERT INTO {table} ") == {WAITS_FOR_THE_DISK}
    assert max(synchronous_levels("INSERT INTO executors")) < WAITS_FOR_THE_DISK
    assert max(synchronous_levels("UPDATE steps", "CAST(steps.position")) < WAITS_FOR_THE_DISK


def test_a_paid_answer_waits_for_a_full_disk_and_ready_says_degraded(deploy, provider):
    embedded = deploy()
    server = embedded.serve()
    driver, http = embedded.driver(server), embedded.http(server)
    provider.on("", held := Hold(answer("paid for")))
    run_id = driver.start("consult", prompt="Hi", model="deepseek")
    eventually(lambda: provider.in_flight)

    limit_file_size(server, 0)
    held.release()
    eventually(lambda: degraded(http) == ["storage"], timeout=10)
    assert http.post("/v1/consult", json={"prompt": "Hi"}).status_code == 503

    limit_file_size(server, resource.RLIM_INFINITY)
    assert (driver.wait(run_id).steps[0].output, len(provider.calls)) == ("paid for", 1)
    eventually(lambda: not degraded(http))


def test_a_paid_answer_is_kept_for_longer_than_anything_else_waits(deploy, provider, monkeypatch):
    monkeypatch.setattr(database, "_LONGEST_OUTAGE_S", 0)
    embedded = deploy(config={"runs": {"lease_s": 2}})
    driver, refusals = embedded.in_process(), []

    def refuse(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO attempts") and len(refusals) < 4:
            refusals.append(statement)
            raise database.Unavailable("the disk is full")

    event.listen(Engine, "before_cursor_execute", refuse)
    try:
        run = driver.ask()
    finally:
        event.remove(Engine, "before_cursor_execute", refuse)
    assert (run.status, len(refusals), len(provider.calls)) == ("succeeded", 4, 1)


def test_a_front_end_says_degraded_while_postgresql_is_read_only(deploy, provider):
    cluster = deploy(cluster=True)
    url = cluster.env["MODELYARD_DATABASE_URL"]
    cluster.worker()
    server = cluster.serve()
    driver, http = cluster.driver(server), cluster.http(server)
    provider.on("", held := Hold(answer("paid for")))
    run_id = driver.start("consult", prompt="Hi", model="deepseek")
    eventually(lambda: provider.in_flight)

    with psycopg.connect(url, autocommit=True) as sql:

        def set_read_only(value):
            sql.execute(
                f"ALTER DATABASE {sql.info.dbname} SET default_transaction_read_only = {value}"
            )
            sql.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )

        set_read_only("on")
        held.release()
        eventually(lambda: degraded(http) == ["storage"], timeout=10)
        set_read_only("off")
    assert (driver.wait(run_id).steps[0].output, len(provider.calls)) == ("paid for", 1)
