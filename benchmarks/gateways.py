"""The OpenAI endpoint beside LiteLLM and Portkey: python -m benchmarks.gateways [NAME ...]"""

import json
import statistics
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import httpx
import psutil
from aiohttp import web

from benchmarks import gateway_peers
from benchmarks.harness import resident_mb, run_chosen
from benchmarks.load import load
from tests.support.deployment import EVERY_KEY
from tests.support.processes import Process, eventually, free_port
from tests.support.provider import completion

OURS = "Modelyard"
PATH = "/v1/chat/completions"
ROUNDS, SECONDS = 5, 3
ENVELOPE = {"id": "chatcmpl-1", "created": 1, "model": "scripted"}
WHOLE = completion("A lease is a lock that expires.", total_tokens=120)
WHOLE = json.dumps(ENVELOPE | {"object": "chat.completion"} | WHOLE).encode()
DELTAS = [{"role": "assistant", "content": " word"}, *[{"content": " word"}] * 19, {}]
CHOICES = [
    {"index": 0, "delta": each, "finish_reason": None if each else "stop"} for each in DELTAS
]
CHUNKS = [*({"choices": [choice]} for choice in CHOICES), completion("") | {"choices": []}]
EVENTS = [
    f"data: {json.dumps(ENVELOPE | {'object': 'chat.completion.chunk'} | chunk)}\n\n".encode()
    for chunk in CHUNKS
]


def request(prompt="Explain how a lease differs from a lock.", **fields):
    return {"model": "deepseek", "messages": [{"role": "user", "content": prompt}], **fields}


REQUESTS = {
    "small": request(),
    "streamed": request(stream=True),
    "1 MB": request("def handler(event): return event['body']\n" * 25_600),
}


@dataclass
class Side:
    url: str
    headers: dict
    process: Process | None = None
    served: int = 0

    def answers(self, body=REQUESTS["small"]):
        with suppress(httpx.TransportError):
            reply = httpx.post(
                self.url, headers=self.headers, json=body, trust_env=False, timeout=30
            )
            return "lease" in reply.text or reply.text.count(" word") == 20
        return False

    def load(self, folder, body, connections, seconds=SECONDS):
        found = load(folder, self.url, self.headers, body, connections=connections, seconds=seconds)
        self.served += found.requests
        if self.process:  # what was in flight at the end must not slow the next side down
            process = psutil.Process(self.process.pid)
            eventually(lambda: process.cpu_percent(0.2) < 20)
        return found


def answer_at_once(provider):
    """Nothing is kept of a call, so that the provider's memory and speed stay level."""

    async def respond(request, seen):
        provider.calls.clear()
        if not seen.body.get("stream"):
            return web.Response(body=WHOLE, content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionResetError):  # wrk hangs up on what is in flight at its end
            await response.prepare(request)
            for event in (*EVENTS, b"data: [DONE]\n\n"):
                await response.write(event)
        return response

    provider.always("", respond)


def ours(deployment, port=0):
    """A front-end with keys, called by a member who has a budget, so that every check is on."""
    token = deployment.admin.call("add_user", name="load", monthly_budget_usd=1e6).token
    process = deployment.spawn("api", "--port", str(port), ready="", keys=EVERY_KEY)
    return process, {"Authorization": f"Bearer {token}"}


def side_by_side(bench):
    gateway_peers.install()
    with bench.deploy("cluster") as deployment, ExitStack() as stack:
        answer_at_once(bench.provider)
        folder, upstream = deployment.folder, f"{bench.provider.url}/openrouter/v1"
        sides = {"direct": Side(f"{upstream}/chat/completions", {})}
        for name, start in {
            "LiteLLM": lambda port: gateway_peers.litellm(folder, upstream, port),
            "Portkey": lambda port: gateway_peers.portkey(folder, upstream, port),
            OURS: lambda port: ours(deployment, port),
        }.items():
            port, began = free_port(), time.perf_counter()
            process, headers = start(port)
            stack.callback(process.kill)
            side = sides[name] = Side(f"http://127.0.0.1:{port}{PATH}", headers, process)
            eventually(side.answers, timeout=120)
            bench.report(
                f"{name}: from launch to the first answer", time.perf_counter() - began, "s"
            )
        for kind, body in REQUESTS.items():
            _compare(bench, folder, sides, kind, body)
        routed = sides[OURS].load(folder, request(model="auto"), 64)
        bench.report(f'{OURS}: small, model "auto"', routed.per_second, "req/s")
        served = sides[OURS].served
        time.sleep(1.5)
        recorded = deployment.admin.call("router_stats").spend.by_user["load"].succeeded
        bench.report(
            f"{OURS}: calls recorded, of {served:,} counted by wrk", recorded, at_least=served
        )


def _compare(bench, folder, sides, kind, body):
    """The sides take turns, so that a change in the machine's speed falls on all of them."""
    for name in [name for name, side in sides.items() if not side.answers(body)]:
        assert name != OURS
        print(f"{name}: fails a {kind} request here, so it is left out")
        sides = {other: side for other, side in sides.items() if other != name}
    alone, crowded = {name: [] for name in sides}, {name: [] for name in sides}
    for side in sides.values():
        side.load(folder, body, 8)
    for _ in range(ROUNDS if kind == "small" else 3):
        for name, side in sides.items():
            alone[name].append(side.load(folder, body, 1, 2))
            crowded[name].append(side.load(folder, body, 64))
    p50 = {name: statistics.median(each.p50_ms for each in loads) for name, loads in alone.items()}
    added = {name: p50[name] - p50["direct"] for name in sides}
    rate = {name: statistics.median(e.per_second for e in loads) for name, loads in crowded.items()}
    is_main = kind == "small"
    for name, side in sides.items():
        bench.report(f"{name}: {kind}, 64 connections", rate[name], "req/s")
        if side.process:
            bench.report(f"{name}: {kind}, added p50 on one connection", added[name], "ms")
            target = {"at_most": 150} if is_main and name == OURS else {}
            bench.report(f"{name}: {kind}, memory", resident_mb(side.process), "MB", **target)
    for peer, times in {"Portkey": 2, "LiteLLM": 10}.items():
        if peer not in sides:
            continue
        target = {"at_least": times} if is_main else {}
        bench.report(f"{kind}: throughput against {peer}", rate[OURS] / rate[peer], "x", **target)
        bench.report(f"{kind}: less latency than {peer}", added[peer] / added[OURS], "x", **target)


def streams_in_flat_memory(bench):
    with bench.deploy("cluster") as deployment:
        answer_at_once(bench.provider)
        process, headers = ours(deployment, port := free_port())
        side, calls, sizes = Side(f"http://127.0.0.1:{port}{PATH}", headers, process), 0, []
        eventually(side.answers)
        for _ in range(200):
            if calls < 110_000:
                calls += side.load(deployment.folder, REQUESTS["streamed"], 64, 5).requests
                sizes += [resident_mb(process)] if calls > 10_000 else []
        bench.report("streamed calls", calls, at_least=110_000)
        bench.report("memory after the first 10,000", sizes[0], "MB")
        bench.report(
            "most that it grew by over the next 100,000", max(sizes) - sizes[0], "MB", at_most=5
        )


if __name__ == "__main__":
    run_chosen([side_by_side, streams_in_flat_memory])
