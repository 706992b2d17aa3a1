"""Transactions on PostgreSQL or SQLite. Each runs whole in a thread, as one plain function."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import URL, Connection, Engine, Row, create_engine, event, exc, make_url

from modelyard.base.errors import ConfigError, Unavailable
from modelyard.base.settings import Settings
from modelyard.base.text import one_line

Priority = Literal["bulk", "interactive", "maintenance"]

_THREADS = 4
_POSTGRESQL_SESSION = (
    "SET statement_timeout = '30s'",
    # A frozen process must not keep a run's row locked.
    "SET idle_in_transaction_session_timeout = '10s'",
    # Plans are cached, and one made while a table was small would scan it after a big plan lands.
    "SET enable_seqscan = off",
    "SET jit = off",
)
_SQLITE_SESSION = (
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",
    "PRAGMA foreign_keys = ON",
)
AnyRow = Row[*tuple[Any, ...]]
_LONGEST_OUTAGE_S = 60.0


class Database:
    """The SQL database, with thread pools for reads and for each priority of write."""

    def __init__(self, url: URL) -> None:
        # The query may hold a password too.
        self.address = url.set(query={}).render_as_string(hide_password=True)
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(url) if self._is_sqlite else _postgresql_engine(url)
        # A read is not a transaction, which spares it two round trips.
        self._reading_engine = (
            self._engine
            if self._is_sqlite
            else _postgresql_engine(url, isolation_level="AUTOCOMMIT")
        )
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

    async def read[T](self, work: Callable[[Connection], T]) -> T:
        """Run `work` on a reading thread. Its statements need not see one snapshot."""
        return await asyncio.wrap_future(self._readers.submit(self._transact, work, writes=False))

    async def write[T](
        self, work: Callable[[Connection], T], priority: Priority = "interactive"
    ) -> T:
        """Run `work` as one transaction. It is run again if its connection turns out to be dead."""
        return await asyncio.wrap_future(self._writers[priority].submit(self._write, work))

    def close(self) -> None:
        for threads in (self._readers, *self._writers.values()):
            threads.shutdown(cancel_futures=True)
        self._engine.dispose()
        self._reading_engine.dispose()

    def _write[T](self, work: Callable[[Connection], T]) -> T:
        with self._write_lock:
            return self._transact(work, writes=True)

    def _transact[T](self, work: Callable[[Connection], T], *, writes: bool) -> T:
        engine = self._engine if writes else self._reading_engine
        with _outages_translated(), engine.connect() as connection:
            if self._is_sqlite and writes:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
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
        if not (isinstance(error, exc.OperationalError) or error.connection_invalidated):
            raise
        raise Unavailable(
            f"the database is unavailable: {one_line(str(error.orig), 200)}"
        ) from None


def _postgresql_engine(url: URL, **options: Any) -> Engine:
    arguments = {"connect_timeout": 3, "tcp_user_timeout": 15_000}
    return _engine(url, arguments, _POSTGRESQL_SESSION, **options)


def _sqlite_engine(url: URL) -> Engine:
    if not url.database or url.database == ":memory:":
        raise ConfigError("MODELYARD_DATABASE_URL must name a file: sqlite:////path/to/file.db")
    path = Path(url.database)
    try:
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise ConfigError(f"cannot create {path}: {error.strerror}") from None
    return _engine(url, {"timeout": 30, "isolation_level": None}, _SQLITE_SESSION)


def _engine(
    url: URL, arguments: dict[str, Any], session: tuple[str, ...], **options: Any
) -> Engine:
    # Parameters hold prompts, which must not reach a log by way of an error.
    engine = create_engine(
        url, connect_args=arguments, pool_size=14, hide_parameters=True, **options
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        for statement in session:
            connection.execute(statement)
        connection.commit()

    return engine


async def retry_on_outage[T](work: Callable[[], Awaitable[T]]) -> T:
    """Retry `work` for up to a minute while it raises `Unavailable`, as in a database restart."""
    give_up_at = time.monotonic() + _LONGEST_OUTAGE_S
    while True:
        try:
            return await work()
        except Unavailable:
            if time.monotonic() > give_up_at:
                raise
            await asyncio.sleep(0.5)
