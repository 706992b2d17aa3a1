"""Redis and PostgreSQL, each on a free port with data of its own."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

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


class PostgresServer(Process):
    def __init__(self, *, durable=False):
        self._port = free_port()
        self._names = (f"modelyard_{number}" for number in itertools.count())
        self._folder = Path(tempfile.mkdtemp(prefix="modelyard-postgres-"))
        # PostgreSQL refuses to run as root.
        as_user = {"cwd": self._folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in as_user:
            shutil.chown(self._folder, as_user["user"])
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

    def stop(self):
        self.signal(signal.SIGINT)  # a fast shutdown, which drops the clients
        self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _url(self, database):
        return f"postgresql://modelyard@127.0.0.1:{self._port}/{database}"
