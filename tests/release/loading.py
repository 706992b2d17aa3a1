"""Load a release's files into a new deployment, with nothing but SQL and git.

The SQL is the release's own, and runs before the code under test has opened the database. A
migration therefore needs no change here.
"""

import gzip
import json
import math
import re
import sqlite3
import subprocess
import time
import uuid
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from tests.release import script
from tests.support.codex import CODEX_KEY, Repo
from tests.support.deployment import Deployment
from tests.support.provider import ScriptedProvider
from tests.support.servers import program

HERE = Path(__file__).parent
RELEASES = sorted(folder.name for folder in HERE.glob("[0-9]*"))
DATABASES = ["sqlite", "postgresql"]
SAVED = [f"{release}/{database}" for release in RELEASES for database in DATABASES]
REPOS = ["app", "tool"]
# The runs that are turns of each Codex thread that is resumed later, by the thread's repository.
THREADS = {"app": ["rescue"], "tool": ["thread-started", "thread-resumed"]}

_HOUR_S = 3600


class Installation(ExitStack):
    """The current code, started on what the release left when it was killed a moment ago.

    If it is `working`, the release's leases have lapsed and its runs are taken over. If not, they
    have an hour left, and every run stays as it was.
    """

    def __init__(self, folder, saved, postgres, *, working):
        super().__init__()
        self._folder, self.files, self._postgres = folder, HERE / saved, postgres
        self.database, self._working = self.files.name, working

    def __enter__(self):
        try:
            self._load()
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def as_user(self, name):
        return self.deployment.http(self.server, self.release["tokens"][name])

    def _load(self):
        folder, is_cluster = self._folder, self.database == "postgresql"
        self.provider = self.enter_context(ScriptedProvider())
        self.provider.always("", script.respond)
        config = script.config_for(folder, self.provider)
        url = self._postgres.new_database() if is_cluster else None
        self.deployment = self.enter_context(
            Deployment(folder, self.provider, database_url=url, config=config)
        )
        self.repos = {name: _Clone(self.files / f"{name}.bundle", folder / name) for name in REPOS}

        (home := folder / "home").mkdir()
        (home / "host-id").write_text(host := "host-of-the-release")
        values = {"host": host} | {f"repo:{name}": repo.path for name, repo in self.repos.items()}
        for name in THREADS:
            values[f"thread:{name}"] = self._thread(name, config) if self._working else uuid.uuid4()
        self.provider.calls.clear()

        self.release = json.loads(_filled(_unzipped(self.files / "answers.json.gz"), values))
        dump = _filled(_unzipped(self.files / "dump.sql.gz"), values, quote="''")
        self.shift_s = math.floor(time.time() - self.release["killed_at"])
        # A month's spend includes later days, so this holds even if the month ends meanwhile.
        self.day = datetime.fromtimestamp(time.time() + _HOUR_S, UTC).strftime("%F")
        if is_cluster:
            with psycopg.connect(url) as sql:
                sql.execute(dump)
                sql.execute(self._shifts())
        else:
            with closing(sqlite3.connect(home / "modelyard.db")) as sql:
                sql.executescript(dump)
                sql.executescript(self._shifts())

    def _shifts(self):
        lease_shift_s = self.shift_s + (-_HOUR_S if self._working else _HOUR_S)
        values = {"shift_s": self.shift_s, "lease_shift_s": lease_shift_s, "day": self.day}
        return _filled((self.files.parent / "move_times.sql").read_text(), values)

    def _thread(self, name, config):
        """Codex keeps threads in files of its own, so the installed version makes them again."""
        env = (
            self.deployment.environment(SCRIPTED_KEY=CODEX_KEY)
            | config["providers"]["codex"]["env"]
        )
        command, thread = [program("codex"), "exec", "--json", "--disable=plugins"], None
        for run in THREADS[name]:
            said = subprocess.run(
                [*command, "--disable=apps", *(["resume", thread] if thread else []), "-"],
                input=f"<<{run}>>",
                env=env,
                cwd=self.repos[name].folder,
                check=True,
                capture_output=True,
                text=True,
                timeout=60,
            )
            thread = re.search(r'"thread_id":\s*"([^"]+)"', said.stdout)[1]
        return thread

    def _start(self):
        deployment = self.deployment
        repos = [word for repo in self.repos.values() for word in ("--repo", repo.path)]
        self.server = deployment.serve(*([] if deployment.is_cluster else repos))
        if deployment.is_cluster and self._working:
            deployment.worker("--share", *repos)
        self.http = deployment.http(self.server)


class _Clone(Repo):
    """A repository with every ref of a bundle, and `main` checked out."""

    def __init__(self, bundle, folder):
        folder.mkdir()
        self.folder, self.path = folder.resolve(), str(folder.resolve())
        self.git("clone", "--mirror", bundle, ".git")
        self.git("config", "core.bare", "false")
        self.git("symbolic-ref", "HEAD", "refs/heads/main")
        self.git("reset", "--hard")


def _unzipped(file):
    return gzip.decompress(file.read_bytes()).decode()


def _filled(text, values, quote="'"):
    """Replace placeholders, such as `{{repo:app}}`, with values escaped for JSON and SQL."""
    for name, value in values.items():
        text = text.replace(f"{{{{{name}}}}}", json.dumps(str(value))[1:-1].replace("'", quote))
    return text
