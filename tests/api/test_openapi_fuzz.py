"""Schemathesis sends what the OpenAPI document allows, and what it does not."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import ADMIN_TOKEN


@pytest.mark.timeout(240)
def test_no_request_gets_a_5xx(deploy):
    cluster = deploy(cluster=True)
    cluster.worker()
    server = cluster.serve()
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {ADMIN_TOKEN}", "--checks", "not_a_server_error"),
        *("--phases", "coverage,fuzzing", "--max-examples", "15", "--seed", "1"),
        *("--generation-database", "none", "--request-timeout", "30"),
    ]
    fuzzed = subprocess.run(
        command, env=cluster.env, cwd=cluster.folder, capture_output=True, text=True
    )
    assert fuzzed.returncode == 0, fuzzed.stdout + server.output
    paths = cluster.http(server).get("/openapi.json").json()["paths"]
    assert f"Tested: {sum(map(len, paths.values()))}" in fuzzed.stdout
    assert "Traceback" not in "".join(process.output for process in cluster.processes)
