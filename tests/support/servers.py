"""Redis and PostgreSQL, each on a free port with data of its own."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import redis

from tests.support.processes import Process, free_port


def program(name):
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *debian]))
    assert found, f"{name} is not installed; scripts/check fetches it"
    return found


class RedisServer(Process):
    """It saves nothing, so a restart is also a wipe."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--dir", folder]
        super().__init__(
            [program("redis-server"), *options], folder / "redis.log", "Ready to accept"
        )
        self.wait_until_ready()

    def client(self):
        return redis.Redis.from_url(self.url)

    def wipe(self):
        with self.client() as client:
            client.flushall()


def unprivileged(folder):
    """The options that start a program in `folder`, and not as root, which some refuse."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    shutil.chown(folder, "nobody")
    return {"cwd": folder, "user": "nobody"}


class PgBouncer(Process):
    """In transaction mode, before one database. Each transaction gets another session if it can."""

    def __init__(self, database_url):
        port, target = free_port(), urlsplit(database_url)
        self.url = f"postgresql://modelyard@127.0.0.1:{port}/pooled"
        self._folder = Path(tempfile.mkdtemp(prefix="modelyard-pgbouncer-"))
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\npooled = host=127.0.0.1 port={target.port} dbname={target.path[1:]} "
            f"user=modelyard\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 4\nserver_round_robin = 1\n"
        )
        # It changes its user itself, because another user may not be able to reach the program.
        user = unprivileged(self._folder).get("user")
        command = [program("pgbouncer"), *(["--user", user] if user else []), "pgbouncer.ini"]
        super().__init__(command, self._folder / "log", "process up", cwd=self._folder)
        self.wait_until_ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)


class PostgresServer(Process):
    def __init__(self, *, durable=False):
        self._port = free_port()
        self._names = (f"modelyard_{number}" for number in itertools.count())
        self._folder = Path(tempfile.mkdtemp(prefix="modelyard-postgres-"))
        as_user = unprivileged(self._folder)
        data = self._folder / "data"
        initdb = [program("initdb"), "-D", data, "-U", "modelyard", "-A", "trust", "-E", "UTF8"]
        subprocess.run(
            [*initdb, "--no-sync", "--no-locale"], check=True, capture_output=True, **as_user
        )
        command = [
            program("postgres"),
            "-D",
            data,
            "-p",
            str(self._port),
            "-h",
            "127.0.0.1",
            "-k",
            "",
        ]
        command += ["-c", "max_connections=200", "-c", f"fsync={durable}"]
        super().__init__(command, self._folder / "log", "ready to accept connections", **as_user)
        self.wait_until_ready()

    def new_database(self):
        name = next(self._names)
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def freeze(self):
        """Stop the server and every session, each of which is a process."""
        super().freeze()
        self._signal_sessions(signal.SIGSTOP)

    def thaw(self):
        self._signal_sessions(signal.SIGCONT)
        super().thaw()

    def _signal_sessions(self, number):
        for session in self.descendants():
            with suppress(psutil.NoSuchProcess):
                session.send_signal(number)

    def stop(self):
        self.thaw()
        self.signal(signal.SIGINT)  # a fast shutdown, which drops the clients
        self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _url(self, database):
        return f"postgresql://modelyard@127.0.0.1:{self._port}/{database}"
