"""Write a release's folder: databases that the release wrote, and what it answered about them.

In a checkout of the release that has this folder, with the Codex CLI on PATH, run:

    uv run python -m tests.release.capture COMMIT

First make the folder, named for the version, with a `config.toml` and a `move_times.sql` that
suit the release. Never capture again to make a test pass: users already have these databases.

| File | Holds |
|-|-|
| `names.json` | the names of commands, flags, tools, routes, fields, metrics and Helm values |
| `DATABASE/dump.sql.gz` | the schema and rows, at the moment when every process was killed |
| `DATABASE/*.bundle` | the repositories that runs name, with all their refs |
| `DATABASE/answers.json.gz` | the requests, the tokens, and the release's answers at that moment |
| `DATABASE/endings.json` | how the release, started again, ended each run that had not succeeded |
"""

import asyncio
import gzip
import json
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.release import asking, names, scenarios
from tests.release.asking import MOVING, get, settled
from tests.release.loading import DATABASES, HERE, THREADS, Installation
from tests.release.recorder import Recorder
from tests.support.deployment import MODELYARD, ROOT, Deployment
from tests.support.provider import ScriptedProvider
from tests.support.servers import PostgresServer, program


def dump(c):
    if not c.is_cluster:
        with closing(sqlite3.connect(c.folder / "home/modelyard.db")) as sql:
            return "\n".join(sql.iterdump()) + "\n"
    command = [program("pg_dump"), "--inserts", "--no-owner", c.url]
    text = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    # Comments, psql's own commands, and settings that other versions of PostgreSQL may not have.
    text = re.sub(r"^(--|\\|SET |SELECT pg_catalog\.set_config).*\n", "", text, flags=re.M)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def answers(c):
    c.serve()
    http, ids = c.http, c.ids
    if c.is_cluster:
        asking.wait_for_no_workers(http, ids["health"])
    runs = {name: c.view(name) for name in ids}
    # A run that ended meanwhile would no longer be as the dump has it.
    assert runs["health"]["status"] in MOVING
    users = {name: c.deployment.http(c.server, c.tokens[name]) for name in ("operator", "member")}
    audited = [name for name, run in runs.items() if run["kind"] in ("council", "verify")]
    found = {
        "runs": runs,
        "outlines": {name: get(http, f"/v1/runs/{id}/outline") for name, id in ids.items()},
        "run_list": get(http, "/v1/runs", limit=100),
        "members_run_list": get(users["member"], "/v1/runs"),
        "me": {name: get(user, "/v1/me") for name, user in users.items()},
        "users": get(http, "/v1/users"),
        "spend": asking.spend(http),
        "attempt_counts": asking.attempt_counts(http),
        "codex_jobs": get(http, "/v1/codex/jobs", all=True),
        "audit_list": get(http, "/v1/audit"),
        "transcripts": {name: asking.transcript(http, ids[name]) for name in audited},
        "mcp": asyncio.run(asking.over_mcp(c.deployment, c.server, ids)),
    }
    assert len(found["run_list"]["runs"]) == len(ids)
    assert len(found["spend"]["by_day"]) == 1, "midnight passed, so run this again"
    shown = asking.SHOWN["postgresql" if c.is_cluster else "sqlite"]
    found["shown"] = {name: asking.shown(c.deployment, c.server, ids[name]) for name in shown}
    return found


def placeholders(c, runs):
    """A function that takes this installation's paths, host and threads out of a text."""
    values = {repo.path: f"repo:{name}" for name, repo in c.repos.items()}
    values[(c.folder / "home/host-id").read_text()] = "host"
    for repo, (first, *_) in THREADS.items():
        values[runs[first]["steps"][0]["attempts"][0]["thread"]] = f"thread:{repo}"
    process = re.compile(rf"{re.escape(socket.gethostname())}(-\d+-[0-9a-f]{{4}})\b")

    def put_in(text):
        for value, name in values.items():
            text = text.replace(value, f"{{{{{name}}}}}")
        text = process.sub(r"process\1", text).replace(c.provider.url, "http://provider.example")
        for local in (c.folder.parent, ROOT, sys.prefix, "127.0.0.1", f'"{socket.gethostname()}'):
            assert str(local) not in text, text[text.index(str(local)) - 200 :][:400]
        return text

    return put_in


def capture(folder, saved, postgres):
    out = HERE / saved
    with Recorder(folder, out.name, postgres) as c:
        c.start()
        scenarios.add_all(c)
        killed_at, sql = time.time(), dump(c)
        found = answers(c) | {"killed_at": killed_at, "tokens": c.tokens, "requests": c.requests}
        put_in = placeholders(c, found["runs"])
        hashed = json.dumps(found["transcripts"])
        assert put_in(hashed) == hashed, "a placeholder would change a transcript's hash"
        out.mkdir(parents=True)
        for name, text in {"dump.sql": sql, "answers.json": json.dumps(found, indent=1)}.items():
            (out / f"{name}.gz").write_bytes(gzip.compress(put_in(text).encode(), mtime=0))
        for name, repo in c.repos.items():
            repo.git("bundle", "create", out / f"{name}.bundle", "--glob=refs/*")


def capture_endings(folder, saved, postgres):
    endings = {}
    with Installation(folder, saved, postgres, working=True) as loaded:
        runs = loaded.release["runs"]
        in_flight = [name for name in runs if runs[name]["status"] in MOVING]
        stopped = [name for name in runs if runs[name]["status"] not in (*MOVING, "succeeded")]
        for name in (*in_flight, *stopped):
            run = runs[name]
            if name in stopped:
                reply = asking.resume(loaded.http, loaded.repos["app"], name, run)
                if reply.status_code == 409:
                    endings[name] = {"status": "refused"}
                    continue
                reply.raise_for_status()
            endings[name] = asking.ending(loaded, name, settled(loaded.http, run["id"]))
    write_by_line(HERE / saved / "endings.json", endings)
    unsuccessful = {k: v["status"] for k, v in endings.items() if v["status"] != "succeeded"}
    assert unsuccessful == scenarios.DEAD_ENDS, unsuccessful


def capture_names(folder, release):
    with ScriptedProvider() as provider, Deployment(folder, provider) as deployment:
        write_by_line(HERE / release / "names.json", names.of_everything(deployment))


def write_by_line(file, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@contextmanager
def new_folder():
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary).resolve() / "capture").mkdir()
        yield folder


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    commit = sys.argv[1]
    unchanged = ["git", "-C", ROOT, "diff", "--quiet", commit, "--", "shared", "services", "deploy"]
    if subprocess.run(unchanged).returncode:
        sys.exit(f"This is not the release's code. Run this in a checkout of {commit}.")
    release = subprocess.check_output([MODELYARD, "--version"], text=True).split()[-1]
    if not (HERE / release / "move_times.sql").exists():
        sys.exit(f"Write {release}/move_times.sql first, starting from the last release's.")
    if captured := [name for name in DATABASES if (HERE / release / name).exists()]:
        sys.exit(f"{release}/{captured[0]} exists. Delete it only if its capture did not finish.")
    with PostgresServer() as postgres:
        for database in DATABASES:
            for stage in (capture, capture_endings):
                with new_folder() as folder:
                    stage(folder, f"{release}/{database}", postgres)
    with new_folder() as folder:
        capture_names(folder, release)
    print(f"Wrote {HERE / release}")


if __name__ == "__main__":
    main()
