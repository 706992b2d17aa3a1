"""What the benchmarks share: a scripted provider, deployments, and figures set against targets."""

import logging
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from modelyard.base.logs import configure_logging
from tests.support.deployment import Deployment
from tests.support.provider import ScriptedProvider
from tests.support.servers import PostgresServer

MODES = ("embedded", "cluster")


class Bench(ExitStack):
    def __enter__(self):
        configure_logging(logging.ERROR)
        self.missed = []
        self.provider = self.enter_context(ScriptedProvider())
        self.postgres = self.enter_context(PostgresServer(durable=True))
        return self

    @contextmanager
    def deploy(self, mode, workers=1, config=None, repo=None, local_models=()):
        """A deployment with a front-end. `runners` are the processes that run its steps."""
        self.provider.reset()
        self.provider.serve_local(*local_models)
        lent = ["--repo", repo] if repo else []
        url = self.postgres.new_database() if mode == "cluster" else None
        with (
            tempfile.TemporaryDirectory() as folder,
            Deployment(Path(folder), self.provider, database_url=url, config=config) as deployment,
        ):
            started = deployment.workers(workers if url else 0, *lent, *["--share"] * bool(repo))
            deployment.server = deployment.serve(*([] if url else lent))
            deployment.runners = started or [deployment.server]
            deployment.admin = deployment.driver(deployment.server)
            for _ in range(5):
                deployment.admin.ask()
            self.provider.calls.clear()
            self.provider.most_in_flight = 0
            yield deployment

    def report(self, name, value, unit="", *, at_most=None, at_least=None):
        target = ""
        if at_most is not None or at_least is not None:
            met = value <= at_most if at_least is None else value >= at_least
            bound = f"<= {at_most:g}" if at_least is None else f">= {at_least:g}"
            target = f"  target {bound}: {'met' if met else 'MISSED'}"
            if not met:
                self.missed.append(name)
        shown = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
        print(f"{name:<66}{shown:>10} {unit:<8}{target}".rstrip(), flush=True)


def run_chosen(benchmarks):
    """Run those named on the command line, or all. Exits 1 if a target is missed."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(by_name)}")
    with Bench() as bench:
        for name in sys.argv[1:] or by_name:
            by_name[name](bench)
    sys.exit(1 if bench.missed else 0)


def timed(work, *arguments, **fields):
    started = time.perf_counter()
    value = work(*arguments, **fields)
    return time.perf_counter() - started, value


def resident_mb(process):
    return psutil.Process(process.pid).memory_info().rss / 1e6


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
