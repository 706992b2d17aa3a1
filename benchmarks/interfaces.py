"""What each way in costs: python -m benchmarks.interfaces [NAME ...]"""

import asyncio
import statistics
import time

from benchmarks.harness import MODES, run_chosen, timed
from tests.support.deployment import ROOT

PROMPTS = {
    "small": ("Explain how a lease differs from a lock, with one example.", 200),
    "1 MB": ("Review this module.\n" + "def handler(event): return event['body']\n" * 25_600, 15),
}


async def median_ms(call, repeats):
    times = []
    for _ in range(repeats + 3):
        started = time.perf_counter()
        await call()
        times.append(time.perf_counter() - started)
    return statistics.median(times[3:]) * 1000


def start_up(bench):
    async def list_tools(deployment):
        started = time.perf_counter()
        async with deployment.mcp_stdio() as client:
            assert (await client.list_tools()).tools
            return time.perf_counter() - started

    with bench.deploy("embedded") as deployment:
        deployment.server.kill()
        seconds = statistics.median(asyncio.run(list_tools(deployment)) for _ in range(7))
        bench.report("modelyard mcp: from launch to tools/list", seconds, "s", at_most=1.5)
        for command in (
            ["--help"],
            ["ask", "-m", "deepseek", "hello"],
            ["plan", ROOT / "examples/requirements.md", "--run"],
        ):
            runs = [timed(deployment.cli, *command) for _ in range(5)]
            assert all(result.returncode == 0 for _, result in runs)
            bench.report(
                f"modelyard {command[0]}, embedded", statistics.median(s for s, _ in runs), "s"
            )


def consults(bench):
    """The whole round trip with a provider that answers at once."""
    for mode in MODES:
        with bench.deploy(mode) as deployment:
            asyncio.run(_consults(bench, deployment, mode))


async def _consults(bench, deployment, mode):
    http = deployment.http(deployment.server)
    async with deployment.mcp_stdio() as stdio, deployment.mcp_http(deployment.server) as remote:
        for size, (prompt, repeats) in PROMPTS.items():
            arguments = {"prompt": prompt, "model": "deepseek"}

            async def over_http(arguments=arguments):
                assert (
                    http.post("/v1/consult?wait=30", json=arguments).json()["status"] == "succeeded"
                )

            def over_mcp(client, arguments=arguments):
                async def call():
                    assert (await client.call_tool("consult", arguments)).structured_content[
                        "status"
                    ] == "succeeded"

                return call

            for name, call in {
                "HTTP": over_http,
                "MCP stdio": over_mcp(stdio),
                "MCP HTTP": over_mcp(remote),
            }.items():
                bench.report(
                    f"{mode}: {size} consult over {name}", await median_ms(call, repeats), "ms"
                )
                bench.provider.reset()


if __name__ == "__main__":
    run_chosen([start_up, consults])
