"""The real Codex CLI with the scripted provider as its model, and repositories for it."""

import json
import subprocess

import psutil
import tomli_w

from tests.support.provider import stream
from tests.support.servers import program

CODEX_KEY = "codex-own-key-0123456789"


def codex_config(folder, provider, **settings):
    """What to lay over a deployment's config."""
    home = folder / "codex-home"
    home.mkdir(exist_ok=True)
    scripted = {
        "name": "scripted",
        "base_url": f"{provider.url}/codex/v1",
        "env_key": "SCRIPTED_KEY",
        "request_max_retries": 0,
        "stream_max_retries": 0,
    }
    own = {
        "model": "gpt-5.5",
        "model_provider": "scripted",
        "model_providers": {"scripted": scripted},
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
    }
    (home / "config.toml").write_text(tomli_w.dumps(own | settings))
    env = {"CODEX_HOME": str(home), "SCRIPTED_KEY": CODEX_KEY}
    return {"providers": {"codex": {"enabled": True, "command": program("codex"), "env": env}}}


def says(text):
    content = [{"type": "output_text", "text": text}]
    return _turn({"type": "message", "role": "assistant", "content": content})


def runs(command, then=None):
    """Run a shell command, and reply as `then` does, or else with the command's output."""

    async def respond(request, seen):
        last = seen.body["input"][-1]
        if last["type"] == "function_call_output":
            return await (then or says(str(last["output"])))(request, seen)
        arguments = json.dumps({"cmd": command, "login": False, "yield_time_ms": 30_000})
        call = {"type": "function_call", "call_id": "c1", "name": "exec_command"}
        return await _turn(call | {"arguments": arguments})(request, seen)

    return respond


def calls(server, *tools):
    """Call each (name, arguments) of an MCP server in turn, and then say so."""

    async def respond(request, seen):
        done = sum(item["type"] == "function_call_output" for item in seen.body["input"])
        if done == len(tools):
            return await says("done")(request, seen)
        name, arguments = tools[done]
        call = {"type": "function_call", "call_id": f"c{done}", "namespace": f"mcp__{server}"}
        return await _turn(call | {"name": name, "arguments": json.dumps(arguments)})(request, seen)

    return respond


def _turn(item):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    return stream(
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r1", "usage": usage}},
    )


def processes_with(mark):
    """The live processes whose command line holds `mark`."""
    found = psutil.process_iter(["cmdline", "status"])
    live = (each for each in found if each.info["status"] != psutil.STATUS_ZOMBIE)
    return [each for each in live if mark in " ".join(each.info["cmdline"] or ())]


class Repo:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.path = folder.resolve(), str(folder.resolve())
        self.git("init", "--initial-branch=main")
        self.commit({"README.md": "one\ntwo\nthree\n"})

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        command = ["git", "-C", self.folder, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--message=change")

    def files_on(self, branch):
        names = self.git("ls-tree", "-r", "--name-only", branch).splitlines()
        return {name: self.git("show", f"{branch}:{name}") for name in names}

    def as_the_user_sees_it(self):
        views = (["symbolic-ref", "HEAD"], ["show", "HEAD"], ["diff"], ["diff", "--cached"])
        return [self.git(*view) for view in (*views, ["status", "--short"], ["worktree", "list"])]
