"""The MCP conformance scenarios that fit any server: pytest -m other_clis"""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.deployment import ADMIN_TOKEN
from tests.support.servers import program

pytestmark = [pytest.mark.other_clis, pytest.mark.anyio]

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
IN_BOTH = ["tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"]
SCENARIOS = {
    HANDSHAKE: ["server-initialize", "ping", *IN_BOTH],
    STATELESS: [
        *("caching", "http-header-validation", "sep-2164-resource-not-found", "server-stateless"),
        *IN_BOTH,
    ],
}
# These two call a tool that only the suite's own example server has.
NEED_A_FIXTURE_TOOL = {
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
}


@asynccontextmanager
async def adding_a_token(server):
    """The suite cannot send one. All else goes through as it is, the Host header included."""

    async def forward(request):
        headers = request.headers.copy()
        headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        sent = {"headers": headers, "data": await request.read()}
        async with upstream.request(request.method, request.path_qs, **sent) as reply:
            response = web.StreamResponse(status=reply.status, headers=reply.headers)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    async with aiohttp.ClientSession(server.url) as upstream, RawTestServer(forward) as proxy:
        yield str(proxy.make_url("/mcp"))


@pytest.mark.parametrize(
    ("version", "scenario"),
    [(version, name) for version in SCENARIOS for name in SCENARIOS[version]],
)
async def test_the_server_conforms(shared_embedded, tmp_path, version, scenario):
    options = ["--spec-version", version, "--scenario", scenario, "--output-dir", tmp_path]
    async with adding_a_token(shared_embedded.server) as url:
        command = [program("conformance"), "server", "--url", url, *options]
        await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, timeout=60)
    (report,) = await asyncio.to_thread(list, tmp_path.rglob("checks.json"))
    checks = json.loads(report.read_text())
    assert any(check["status"] == "SUCCESS" for check in checks)
    faults = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
    assert [check for check in faults if check["id"] not in NEED_A_FIXTURE_TOOL] == []
