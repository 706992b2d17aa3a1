"""What each way in costs: python -m benchmarks.interfaces [NAME ...]"""

import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp

from benchmarks.harness import MODES, run_chosen, timed
from benchmarks.requests import SMALL, every_request
from tests.support.codex import Repo, codex_config
from tests.support.deployment import ADMIN_TOKEN

BEARER = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
WAYS = ("HTTP", "MCP stdio", "MCP HTTP", "CLI")
LONGEST_S, MOST_REPEATS = 1.0, 40


def start_up(bench):
    async def list_tools(deployment):
        started = time.perf_counter()
        async with deployment.mcp_stdio() as client:
            assert (await client.list_tools()).tools
            return time.perf_counter() - started

    with bench.deploy("embedded") as deployment:
        deployment.server.kill()
        seconds = statistics.median(asyncio.run(list_tools(deployment)) for _ in range(9))
        bench.report("modelyard mcp: from launch to tools/list", seconds, "s", at_most=1)
        seconds = statistics.median(timed(deployment.cli, "--help")[0] for _ in range(9))
        bench.report("modelyard --help", seconds, "s", at_most=0.2)


def consult_overhead(bench):
    """A durable consult over HTTP, less a call straight to the provider, taking turns."""

    async def added_ms(deployment):
        chat = {"model": "m", "messages": [{"role": "user", "content": SMALL}]}
        calls = {
            f"{bench.provider.url}/openrouter/chat/completions": chat,
            f"{deployment.server.url}/v1/consult?wait=30": {
                "prompt": SMALL,
                "model": "deepseek",
            },
        }
        times = {url: [] for url in calls}
        async with aiohttp.ClientSession(headers=BEARER, raise_for_status=True) as http:
            for url in [*calls] * 500:
                started = time.perf_counter()
                async with http.post(url, json=calls[url]) as reply:
                    assert " did <" in await reply.text()
                times[url].append(time.perf_counter() - started)
        direct, durable = map(statistics.median, times.values())
        return (durable - direct) * 1000

    for mode, target in zip(MODES, (6, 15), strict=True):
        with bench.deploy(mode) as deployment:
            bench.report(
                f"{mode}: a durable consult adds",
                asyncio.run(added_ms(deployment)),
                "ms",
                at_most=target,
            )


def every_operation(bench):
    """The median round trip in ms, with providers that answer at once, as a Markdown table."""
    for mode in MODES:
        with tempfile.TemporaryDirectory() as name:
            repo, config = Repo(Path(name) / "repo"), codex_config(Path(name), bench.provider)
            with bench.deploy(
                mode, config=config, repo=repo.path, local_models=["qwen3"]
            ) as deployment:
                print(f"\n| {mode} | {' | '.join(WAYS)} |\n|-|{'-:|' * len(WAYS)}")
                asyncio.run(_time_all(deployment, every_request(deployment, repo)))


async def _time_all(deployment, every_request):
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(
            aiohttp.ClientSession(deployment.server.url, headers=BEARER)
        )
        stdio = await stack.enter_async_context(deployment.mcp_stdio(MODELYARD_LOG_LEVEL="error"))
        remote = await stack.enter_async_context(deployment.mcp_http(deployment.server))
        for request in every_request:
            ways = [
                _over_http(http, request.operation),
                request.operation.is_tool and _over_mcp(stdio, request.operation),
                request.operation.is_tool and _over_mcp(remote, request.operation),
                request.command and _by_command(deployment, request),
            ]
            cells = [f"{await _median_ms(way, request):,.1f}" if way else "" for way in ways]
            print(f"| {request.label} | {' | '.join(cells)} |", flush=True)
            deployment.provider.calls.clear()


async def _median_ms(call, request):
    """The first call warms up, unless it is so slow that it is the only one."""
    times = []
    while sum(times) < LONGEST_S and len(times) < MOST_REPEATS:
        arguments = request.arguments()
        started = time.perf_counter()
        await call(arguments)
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:] or times) * 1000


def _over_http(http, operation):
    async def call(arguments):
        path = operation.path.format(**arguments)
        fields = {k: v for k, v in arguments.items() if k not in operation.path_fields}
        wait = {"wait": 300} if operation.returns_run else {}
        sent = {"params": fields} if operation.method == "GET" else {"params": wait, "json": fields}
        async with http.request(operation.method, path, **sent) as reply:
            assert reply.ok, await reply.text()
            _check(operation, await reply.json())

    return call


def _over_mcp(client, operation):
    async def call(arguments):
        result = await client.call_tool(operation.name, arguments)
        assert not result.is_error, result.content
        _check(operation, result.structured_content)

    return call


def _by_command(deployment, request):
    async def call(arguments):
        done = deployment.cli(
            *request.command(arguments), stdin=arguments.get("prompt") or arguments.get("query", "")
        )
        assert done.returncode == 0, done.stderr

    return call


def _check(operation, result):
    if operation.spends and operation.returns_run:
        assert result["status"] == "succeeded", result


if __name__ == "__main__":
    run_chosen([start_up, consult_overhead, every_operation])
