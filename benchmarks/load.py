"""Load from wrk, which is light enough to share two cores with what it measures."""

import json
import subprocess
from typing import NamedTuple

from tests.support.servers import program

_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body.json"):read("*a")
function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, summary.duration, latency:percentile(50), errors)
end
"""


class Load(NamedTuple):
    requests: int
    per_second: float
    p50_ms: float


def load(folder, url, headers, body, *, connections, seconds):
    (folder / "body.json").write_text(json.dumps(body))
    (folder / "post.lua").write_text(_SCRIPT)
    sent = {"Content-Type": "application/json", **headers}
    command = [program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
    command += ["--script=post.lua", *(f"--header={k}: {v}" for k, v in sent.items()), url]
    output = subprocess.check_output(command, cwd=folder, text=True, timeout=seconds + 60)
    requests, microseconds, p50, errors = map(float, output.splitlines()[-1].split())
    assert requests, output
    assert not errors, output
    return Load(int(requests), requests / microseconds * 1e6, p50 / 1000)
