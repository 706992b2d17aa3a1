"""The release's deployment during a capture, with ways to bring a named run to each state."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.release import script
from tests.release.asking import get, post, settled
from tests.release.loading import REPOS
from tests.support.codex import Repo
from tests.support.deployment import Deployment
from tests.support.processes import eventually
from tests.support.provider import Hold, ScriptedProvider, error

APP = "def mean(values):\n    return sum(values) / len(values)\n"
MODEL = "openrouter:acme/writer"
HOLD, FAIL = "hold", error(500)


class Recorder(ExitStack):
    """A cluster on PostgreSQL, or an embedded service on SQLite."""

    def __init__(self, folder, database, postgres):
        super().__init__()
        self.folder, self.is_cluster = folder, database == "postgresql"
        self.url = postgres.new_database() if self.is_cluster else None
        self.ids, self.requests, self.tokens, self.users = {}, {}, {}, {}
        self._troubles, self._held = [], set()

    def start(self):
        self.provider = self.enter_context(ScriptedProvider())
        self.provider.always("", self._respond)
        config = script.config_for(self.folder, self.provider)
        deployment = self.deployment = self.enter_context(
            Deployment(self.folder, self.provider, database_url=self.url, config=config)
        )
        # Councils that are in flight then have time left, however slowly the tests start.
        deployment.env["LLM_COUNCIL_TIMEOUT_MULTIPLIER"] = "10"
        (self.folder / "bin").mkdir()
        deployment.env["PATH"] = f"{self.folder / 'bin'}{os.pathsep}{deployment.env['PATH']}"
        self.callers = self.enter_context(ThreadPoolExecutor())
        self.callback(self.kill_all)
        self.repos = {name: Repo(self.folder / name) for name in REPOS}
        self.app = self.repos["app"]
        self.app.commit({"app.py": APP})
        repos = [word for repo in self.repos.values() for word in ("--repo", repo.path)]
        if self.is_cluster:
            deployment.worker("--share", *repos)
            self.serve(keys=["glm"])  # so that it serves some chats itself
        else:
            self.serve(*repos)

    def serve(self, *arguments, **options):
        self.server = self.deployment.serve(*arguments, **options)
        self.http = self.users["admin"] = self.deployment.http(self.server)

    def kill_all(self):
        # Front-ends go first, because one that loses its worker cancels its chats.
        for process in reversed(self.deployment.processes):
            process.kill()

    def when(self, name, reply, *, stage=None, text="", model="", times=None):
        """Give this reply, not the script's, to the run's requests that match."""
        self._troubles.append([name, stage, text, model, reply, times])

    def forget_troubles(self):
        self._troubles.clear()

    async def _respond(self, request, seen):
        run, its_stage = script.run_of(seen), script.stage_of(seen)
        for trouble in self._troubles:
            name, stage, text, model, reply, times = trouble
            matches = name == run and stage in (None, its_stage) and model in seen.rung
            if matches and text in seen.task and times != 0:
                trouble[-1] = times and times - 1
                if reply == HOLD:
                    self._held.add(name)
                    reply = Hold()
                return await reply(request, seen)
        return await script.respond(request, seen)

    def submit(self, name, path, body, user="admin"):
        # The hash of a request covers its repository's path, which is another in the tests.
        if "repo_path" not in body:
            body = body | {"idempotency_key": name}
        self.requests[name] = {"user": user, "path": path, "body": body}
        reply = self.users[user].post(path, json=body)
        assert reply.status_code == 200, (name, reply.text)
        self.ids[name] = reply.json()["id"]

    def run(self, name, path, body, status="succeeded", user="admin"):
        self.submit(name, path, body, user)
        run = settled(self.http, self.ids[name])
        assert run["status"] == status, (name, run)
        return run

    def hold(self, name, path, body, *, done=0, marked=True, **where):
        """Start a run, and wait until `done` steps have settled and a call is being held."""
        key = name if marked else None
        self._held.discard(key)
        self.when(key, HOLD, times=None if marked else 1, **where)
        self.submit(name, path, body)
        eventually(lambda: key in self._held and self.view(name)["steps_settled"] >= done)

    def hold_git(self, name, path, body):
        """Start a run, and wait until it calls git, which hangs for as long as its caller lives."""
        git, called = self.folder / "bin/git", self.folder / "git-called"
        git.write_text(f"#!/bin/sh\ntouch '{called}'\nwhile kill -0 $PPID; do sleep 0.1; done\n")
        git.chmod(0o755)
        self.submit(name, path, body)
        eventually(called.exists)
        git.unlink()

    def cancel(self, name, path, body, **options):
        self.hold(name, path, body, **options)
        assert post(self.http, f"/v1/runs/{self.ids[name]}/cancel", {})["status"] == "cancelled"

    def view(self, name):
        return get(self.http, f"/v1/runs/{self.ids[name]}")

    def name_newest(self, name, kind):
        """Name the newest run of a kind, for a request whose reply gives no id."""

        def unnamed():
            listed = get(self.http, "/v1/runs", kind=kind)["runs"]
            return [run["id"] for run in listed if run["id"] not in self.ids.values()]

        (self.ids[name],) = eventually(unnamed)

    def each_state(self, kind, path, body, *, done=0, marked=True, **where):
        """Make a run that succeeds, one that fails and one that is cancelled."""
        self.run(kind, path, body(kind))
        name = f"{kind}-failed"
        self.when(name if marked else None, FAIL, times=None if marked else 1)
        self.run(name, path, body(name), "failed")
        name = f"{kind}-cancelled"
        self.cancel(name, path, body(name), done=done, marked=marked, **where)

    # The bodies of requests.

    def plan(self, name, *tasks, **fields):
        def task(id, needs="", more=None):
            more = dict(more or {})
            text = f"Do <<{name}/{id}>>. {more.pop('and', '')}".strip()
            return {
                "id": id,
                "description": text,
                "dependencies": list(needs),
                "model": MODEL,
            } | more

        context = f"Shared <<{name}/context>>."
        tasks = [task(*each) for each in tasks]
        return {"plan": {"title": name, "context": context, "tasks": tasks}} | fields

    def writing_plan(self, name, *tasks):
        return self.plan(name, *tasks, repo_path=self.app.path)

    def review(self, name):
        return {"repo_path": self.app.path, "base": "HEAD~1"}

    def challenge(self, name):
        return self.review(name) | {"focus": f"<<{name}>>"}

    def rescue(self, name, repo="app", **fields):
        return {"repo_path": self.repos[repo].path, "prompt": f"Mend <<{name}>>."} | fields

    def verify(self, name, *, sent=True):
        commit = self.app.git("rev-parse", "HEAD")
        evidence = [{"source": "lint", "content": f"A warning about <<{name}>>."}]
        snapshot = {"commit": commit, "files": [{"path": "app.py", "text": APP}]}
        files = {"snapshot": snapshot} if sent else {"repo_path": self.app.path}
        return {"snapshot_id": commit, "tier": "quick", "evidence": evidence} | files
