"""Transactions on PostgreSQL or SQLite. Each runs whole in a thread, as one plain function."""

import asyncio
import math
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import URL, Connection, Engine, Row, create_engine, event, exc, make_url
from sqlalchemy.pool import ConnectionPoolEntry
lazy import psycopg

from modelyard.base.errors import ConfigError, Unavailable
from modelyard.base.settings import Settings
from modelyard.base.text import one_line

Priority = Literal["bulk", "interactive", "maintenance"]

_THREADS = 4
_POSTGRESQL_SETTINGS = (
    "statement_timeout = '30s'",
    # A frozen process must not keep a run's row locked.
    "idle_in_transaction_session_timeout = '10s'",
    # Plans are cached, and one made while a table was small would scan it after a big plan lands.
    "enable_seqscan = off",
    "jit = off",
)
_BEGIN_WITH_SETTINGS = ";".join(["BEGIN", *(f"SET LOCAL {each}" for each in _POSTGRESQL_SETTINGS)])
_SQLITE_SESSION = (
    "PRAGMA journal_mode = WAL",
    "PRAGMA foreign_keys = ON",
    # On macOS a plain fsync leaves the data in the drive's cache.
    "PRAGMA fullfsync = ON",
)
# What a hosted PostgreSQL answers while its disk is full, and a standby until it is promoted.
_READ_ONLY_TRANSACTION = "25006"
AnyRow = Row[*tuple[Any, ...]]
_LONGEST_OUTAGE_S = 60.0
# Longer than the time between two tries of a write that is waiting.
_WRITE_FAILURE_REMEMBERED_S = 2.0


class Database:
    """The SQL database, with thread pools for reads and for each priority of write."""

    def __init__(self, url: URL) -> None:
        # The query may hold a password too.
        self.address = url.set(query={}).render_as_string(hide_password=True)
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(url) if self._is_sqlite else _postgresql_engine(url)
        self._write_failed_at = -math.inf
        # SQLite has one writer, and makes the others sleep and retry; a lock hands over at once.
        self._write_lock: AbstractContextManager[Any] = (
            threading.Lock() if self._is_sqlite else nullcontext()
        )

        self._readers = ThreadPoolExecutor(_THREADS, "sql-read")
        # A consult must not queue behind a big plan's steps, nor a lease's renewal behind either.
        writer_threads = 1 if self._is_sqlite else _THREADS
        self._writers = {
            "bulk": ThreadPoolExecutor(writer_threads, "sql-bulk"),
            "interactive": ThreadPoolExecutor(writer_threads, "sql-interactive"),
            "maintenance": ThreadPoolExecutor(2, "sql-maintenance"),
        }

    @property
    def refuses_writes(self) -> bool:
        """Whether a write has just failed. On a full disk, smaller ones may still succeed."""
        return time.monotonic() - self._write_failed_at < _WRITE_FAILURE_REMEMBERED_S

    async def read[T](self, work: Callable[[Connection], T]) -> T:
        """Run `work` on a reading thread. Its statements need not see one snapshot."""
        # It is not a transaction, which spares it two round trips.
        return await asyncio.wrap_future(self._readers.submit(self._run, work))

    async def write[T](
        self,
        work: Callable[[Connection], T],
        priority: Priority = "interactive",
        *,
        durable: bool = True,
    ) -> T:
        """Run `work` as one transaction, which is on disk when this returns.

        SQLite does not wait for the disk if it need not be `durable`, so a power cut may undo it.
        """
        return await asyncio.wrap_future(self._writers[priority].submit(self._write, work, durable))

    def close(self) -> None:
        for threads in (self._readers, *self._writers.values()):
            threads.shutdown(cancel_futures=True)
        self._engine.dispose()

    def _write[T](self, work: Callable[[Connection], T], durable: bool) -> T:
        def transaction(connection: Connection) -> T:
            if self._is_sqlite:
                connection.exec_driver_sql(
                    f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}"
                )
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(connection.info["begin"])
            return work(connection)

        try:
            with self._write_lock:
                return self._run(transaction)
        except Unavailable:
            self._write_failed_at = time.monotonic()
            raise

    def _run[T](self, work: Callable[[Connection], T]) -> T:
        with _outages_translated(), self._engine.connect() as connection:
            try:
                value = work(connection)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                # The connection died in the pool, as after a restart. Nothing was committed.
                connection.rollback()
                value = work(connection)
            connection.commit()
            return value


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home_file("modelyard.db")))
    try:
        url = make_url(settings.database_url)
    except exc.ArgumentError, ValueError:
        raise ConfigError(
            "MODELYARD_DATABASE_URL should look like postgresql://USER:PASSWORD@HOST:5432/NAME"
        ) from None
    return url if url.drivername == "sqlite" else url.set(drivername="postgresql+psycopg")


@contextmanager
def _outages_translated() -> Iterator[None]:
    try:
        yield
    except exc.DBAPIError as error:
        is_read_only = getattr(error.orig, "sqlstate", None) == _READ_ONLY_TRANSACTION
        is_outage = isinstance(error, exc.OperationalError) or error.connection_invalidated
        if not (is_outage or is_read_only):
            raise
        raise Unavailable(
            f"the database is unavailable: {one_line(str(error.orig), 200)}"
        ) from None


def _postgresql_engine(url: URL) -> Engine:
    arguments = {"connect_timeout": 3, "tcp_user_timeout": 15_000}
    # `Database` begins each transaction itself.
    engine = _engine(url, arguments, isolation_level="AUTOCOMMIT")

    @event.listens_for(engine, "connect")
    def prepare(connection: psycopg.Connection, entry: ConnectionPoolEntry) -> None:
        # A pooler such as PgBouncer gives each transaction another session, and a made-up process
        # id. Settings and prepared statements, which halve the server's work, need one's own.
        row = connection.execute("SELECT pg_backend_pid()").fetchone()
        is_direct = row == (connection.info.backend_pid,)
        if is_direct:
            connection.execute(";".join(f"SET {each}" for each in _POSTGRESQL_SETTINGS).encode())
        else:
            connection.prepare_threshold = None
        entry.info["begin"] = "BEGIN" if is_direct else _BEGIN_WITH_SETTINGS

    return engine


def _sqlite_engine(url: URL) -> Engine:
    if not url.database or url.database == ":memory:":
        raise ConfigError("MODELYARD_DATABASE_URL must name a file: sqlite:////path/to/file.db")
    path = Path(url.database)
    try:
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise ConfigError(f"cannot create {path}: {error.strerror}") from None
    engine = _engine(url, {"timeout": 30, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        for statement in _SQLITE_SESSION:
            connection.execute(statement)

    return engine


def _engine(url: URL, arguments: dict[str, Any], **options: Any) -> Engine:
    # Parameters hold prompts, which must not reach a log by way of an error.
    return create_engine(url, connect_args=arguments, pool_size=14, hide_parameters=True, **options)


async def retry_on_outage[T](
    work: Callable[[], Awaitable[T]], until: Callable[[], bool] | None = None
) -> T:
    """Retry `work` while it raises `Unavailable`: for a minute, or else `until` that is true."""
    give_up_at = time.monotonic() + _LONGEST_OUTAGE_S
    while True:
        try:
            return await work()
        except Unavailable:
            if until() if until else time.monotonic() > give_up_at:
                raise
            await asyncio.sleep(0.5)
