"""Every provider at once, on loopback: `/NAME/chat/completions` answers as its script says."""

import asyncio
import json
import re
import socket
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web

SPLIT_PLAN = [
    {"id": "design", "title": "Design", "description": "Design the schema for short links."},
    {
        "id": "code",
        "title": "Endpoints",
        "description": "Implement the endpoints that create and resolve short links.",
        "dependencies": ["design"],
    },
    {
        "id": "tests",
        "title": "Tests",
        "description": "Write unit tests for creating and resolving short links.",
        "dependencies": ["code"],
    },
    {
        "id": "docs",
        "title": "Guide",
        "description": "Write a README that documents the short link API.",
        "dependencies": ["design"],
    },
]
_SLEEP = re.compile(r"\[sleep ([\d.]+)]\s*$")


@dataclass
class Seen:
    provider: str
    body: dict
    headers: Mapping
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    aborted: bool = False

    @property
    def rung(self):
        return f"{self.provider}:{self.body['model']}"

    @property
    def text(self):
        """The user's last message, in OpenAI's chat form, Anthropic's, Codex's or Gemini's own."""
        if "messages" in self.body:
            content = self.body["messages"][-1]["content"]
        else:
            turns = self.body.get("input") or self.body["contents"]
            last = [turn for turn in turns if turn.get("role") == "user"][-1]
            content = last.get("content") or last["parts"]
        if isinstance(content, list):
            return "".join(part.get("text", "") for part in content)
        return content

    @property
    def task(self):
        """What a plan's step was asked, without its context and attachments."""
        return self.text.rpartition("Your task: ")[2]


def completion(content, finish_reason="stop", **usage):
    message = {"role": "assistant", "content": content}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20} | usage,
    }


def reply(body, status=200, headers=None):
    async def respond(request, seen):
        if isinstance(body, bytes):
            return web.Response(body=body, status=status, headers=headers)
        return web.json_response(body, status=status, headers=headers)

    return respond


def answer(content, finish_reason="stop", **usage):
    return reply(completion(content, finish_reason, **usage))


def error(status, message="scripted failure", headers=None, **fields):
    return reply({"error": {"message": message, **fields}}, status, headers)


def stream(*events):
    """Each event is raw text, a chunk to send as data, or a Hold to wait for."""

    async def respond(request, seen):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in events:
            if isinstance(event, Hold):
                await event.wait()
                continue
            text = event if isinstance(event, str) else f"data: {json.dumps(event)}"
            await response.write(f"{text}\n\n".encode())
        return response

    return respond


def delta(content, finish_reason=None):
    return {"choices": [{"delta": {"content": content}, "finish_reason": finish_reason}]}


async def keep_alive(request, seen):
    response = web.StreamResponse()
    await response.prepare(request)
    for _ in range(6000):
        await response.write(b"\n")
        await asyncio.sleep(0.1)
    return response


async def hang_up(request, seen):
    request.transport.abort()
    return web.Response()


class Hold:
    """A reply that is kept back until the test lets it go."""

    def __init__(self, then=None):
        self._then = then or default_reply
        self._released = threading.Event()
        self.release = self._released.set

    async def wait(self):
        async with asyncio.timeout(120):
            while not self._released.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    async def __call__(self, request, seen):
        await self.wait()
        return await self._then(request, seen)


async def default_reply(request, seen):
    """A plan for the planner, and for anything else an answer that names the rung and the task."""
    if sleep := _SLEEP.search(seen.text[-40:]):
        await asyncio.sleep(float(sleep[1]))
    if "Split the requirements" in seen.text:
        text = json.dumps({"tasks": SPLIT_PLAN})
    else:
        text = f"{seen.rung} did <{seen.task[:60]}>"
    if request.path.endswith("/api/chat"):
        counts = {"prompt_eval_count": 100, "eval_count": 20}
        return web.json_response({"message": {"content": text}, "done": True} | counts)
    return web.json_response(completion(text))


class ScriptedProvider:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.reset()

    def reset(self):
        self.calls = []
        self.listings = {}
        self.most_in_flight = 0
        self._rules = []

    def on(self, rung, *replies, task="", forever=False):
        """One reply each for calls whose rung starts with `rung` and whose task holds `task`."""
        self._rules.append((rung, task, list(replies), forever))

    def always(self, rung, respond, task=""):
        self.on(rung, respond, task=task, forever=True)

    def serve_local(self, *models, ollama=False):
        if ollama:
            tags = [{"name": name, "size": 4_700_000_000} for name in models]
            self.listings["local/api/tags"] = reply({"models": tags})
        else:
            self.list_models("local/v1", *models)

    def list_models(self, provider, *ids):
        self.listings[f"{provider}/models"] = reply({"data": [{"id": id} for id in ids]})

    @property
    def rungs(self):
        return [call.rung for call in self.calls]

    @property
    def in_flight(self):
        return [call for call in self.calls if call.ended is None]

    def calls_for(self, task):
        return [call for call in self.calls if task in call.task]

    def __enter__(self):
        self._in_flight = 0
        app = web.Application(client_max_size=64 * 1024**2)
        app.router.add_post("/{provider}/chat/completions", self._complete)
        app.router.add_post("/{provider}/v1/chat/completions", self._complete)
        app.router.add_post("/{provider}/api/chat", self._complete)
        app.router.add_post("/{provider}/v1/responses", self._complete)
        app.router.add_post("/{provider}/v1/messages", self._complete)
        app.router.add_post("/{provider}/v1beta/models/{model}:{verb}", self._complete)
        app.router.add_get("/{path:.*}", self._list)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        self._thread.start()
        self._wait(self._start())
        return self

    def __exit__(self, *_):
        self._wait(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result(timeout=30)

    async def _start(self):
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener, backlog=2048).start()

    async def _list(self, request):
        respond = self.listings.get(request.match_info["path"], error(404, "no such page"))
        return await respond(request, None)

    async def _complete(self, request):
        body = await request.json()
        body.setdefault("model", request.match_info.get("model"))
        seen = Seen(request.match_info["provider"], body, request.headers)
        self.calls.append(seen)
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            return await self._next_reply(seen)(request, seen)
        except asyncio.CancelledError:
            seen.aborted = True
            raise
        finally:
            self._in_flight -= 1
            seen.ended = time.monotonic()

    def _next_reply(self, seen):
        for rung, task, replies, forever in self._rules:
            if replies and seen.rung.startswith(rung) and task in seen.task:
                return replies[0] if forever else replies.pop(0)
        return default_reply
