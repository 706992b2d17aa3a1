"""The run engine against its targets: python -m benchmarks.engine [NAME ...]"""

import asyncio
import random
import statistics
import time

import anyio
from sqlalchemy import create_engine, insert, make_url

from benchmarks.harness import MODES, peak_mb, resident_mb, run_chosen, timed
from modelyard.storage.tables import attempts, runs, spend
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error


def wide(count, **options):
    return [task(n, **options) for n in range(count)]


def deep(count):
    return [task(0), *(task(n, n - 1) for n in range(1, count))]


def finish(driver, tasks):
    run = driver.wait(driver.start_plan(*tasks), timeout=540)
    assert run.status == "succeeded", run.error
    return run


def uneven_dag(bench):
    """Three chains, each with its slow step in another phase, and seeded random DAGs."""
    staggered = {
        f"{chain}{n}": ([f"{chain}{n - 1}"] if n else [], 1.0 if n == slow else 0.1)
        for slow, chain in enumerate("abc")
        for n in range(3)
    }
    dice = random.Random(1)
    tangled = {
        n: (dice.sample(range(n), min(n, dice.randint(0, 3))), dice.choice([0.05, 0.1, 0.2, 0.8]))
        for n in range(40)
    }
    for mode in MODES:
        with bench.deploy(mode, workers=2) as deployment:
            for name, dag in {"9 staggered steps": staggered, "40 random steps": tangled}.items():
                ends = {}
                for id, (needs, seconds) in dag.items():
                    ends[id] = max((ends[n] for n in needs), default=0) + seconds
                tasks = [task(id, *needs, sleep=seconds) for id, (needs, seconds) in dag.items()]
                wall = statistics.median(
                    timed(finish, deployment.admin, tasks)[0] for _ in range(3)
                )
                path = max(ends.values())
                label = f"{mode}: {name}, critical path {path:.2f} s"
                bench.report(label, wall, "s", at_most=round(1.15 * path + 0.3, 2))


def in_flight(bench):
    with bench.deploy("cluster") as deployment:
        bench.provider.always("", held := Hold())
        run_id = deployment.admin.start_plan(*wide(500))
        eventually(lambda: len(bench.provider.in_flight) >= 500, timeout=60)
        time.sleep(8)  # past a lease, so all 500 are being renewed
        held.release()
        assert deployment.admin.wait(run_id).status == "succeeded"
        bench.report("one worker: calls in flight", bench.provider.most_in_flight, at_least=500)
        bench.report("one worker: calls made for 500 steps", len(bench.provider.calls), at_most=500)
        bench.report("one worker: peak memory", peak_mb(deployment.runners[0]), "MB", at_most=200)


def shared_texts(bench):
    """500 tasks that share 3 MB. An emoji makes Python store a text at four bytes a character."""
    plain = "Some shared notes, which go on. " * 93_750
    cases = {
        "a 3 MB context": (plain, wide(500), "succeeded"),
        "a 3 MB context with an emoji": (f"\N{ROCKET} {plain}", wide(500), "succeeded"),
        "a 3 MB output": (
            "",
            [task("first"), *(task(n, "first") for n in range(500))],
            "succeeded",
        ),
        "a 3 MB context, and fail": (plain, wide(500, model="qwen"), "failed"),
    }

    async def after_a_while(request, seen):
        is_refused = "qwen" in seen.rung
        seen.body = {"model": seen.body["model"]}  # the provider would keep 1.5 GB of prompts
        await asyncio.sleep(0.5)
        return await (error(400) if is_refused else answer("done"))(request, seen)

    for mode in MODES:
        for name, (context, tasks, status) in cases.items():
            with bench.deploy(mode) as deployment:
                bench.provider.on("", answer(plain), task="do first")
                bench.provider.always("", after_a_while)
                driver = deployment.admin
                run_id = driver.start(
                    "execute_routing_plan", plan={"tasks": tasks, "context": context}
                )
                assert driver.wait(run_id, timeout=540).status == status
                label = f"{mode}: peak memory, 500 tasks share {name}"
                bench.report(label, peak_mb(deployment.runners[0]), "MB", at_most=500)


def scaling(bench):
    for mode in MODES:
        for shape in (wide, deep):
            with bench.deploy(mode) as deployment:
                idle, seconds = resident_mb(deployment.runners[0]), {}
                for count in (500, 5000):
                    seconds[count], _ = timed(finish, deployment.admin, shape(count))
                    label = f"{mode}: {count:,} steps, {shape.__name__}"
                    target = {"at_least": 200} if (shape, count) == (wide, 5000) else {}
                    bench.report(label, count / seconds[count], "steps/s", **target)
                    bench.report(
                        f"{label}, peak memory over idle",
                        peak_mb(deployment.runners[0]) - idle,
                        "MB",
                    )
                bench.report(
                    f"{mode}: {shape.__name__}, time for 10 times the steps",
                    seconds[5000] / seconds[500],
                    "x",
                    at_most=13,
                )


def fairness(bench):
    for mode in MODES:
        for name, sleep in {"instant": None, "3 s": 3}.items():
            with bench.deploy(mode) as deployment:
                token = deployment.admin.call("add_user", name="other").token
                other = deployment.driver(deployment.server, token)
                alone = statistics.median(timed(other.ask)[0] for _ in range(20))
                plan = {"tasks": wide(2000, sleep=sleep)}
                submit = deployment.http(deployment.server).post
                running = deployment.admin.portal.start_task_soon(
                    anyio.to_thread.run_sync,
                    lambda: submit("/v1/plans?wait=55", json={"plan": plan}),
                )
                delays = []
                while not running.done():
                    delays.append(timed(other.ask)[0] - alone)
                    time.sleep(0.1)
                assert running.result().json()["status"] == "succeeded"
                label = f"{mode}: worst delay of {len(delays)} consults beside 2,000 {name} steps"
                bench.report(label, max(delays), "s", at_most=1)


def interruptions(bench):
    with bench.deploy("cluster") as deployment:
        provider, driver = bench.provider, deployment.admin
        provider.always("", Hold())
        run_id = driver.start_plan(*wide(50))
        eventually(lambda: len(provider.in_flight) == 50)
        deployment.worker()
        deployment.runners[0].kill()
        seconds, _ = timed(eventually, lambda: len(provider.calls) == 100)
        bench.report(
            "a killed worker's 50 steps have all restarted after", seconds, "s", at_most=10
        )
        seconds, _ = timed(
            lambda: (
                driver.call("cancel_run", run_id=run_id)
                and eventually(lambda: not provider.in_flight)
            )
        )
        bench.report("a cancel has aborted 50 calls after", seconds, "s", at_most=2)


def large_record(bench):
    for mode in MODES:
        with bench.deploy(mode) as deployment:
            _fill(deployment, 100_000)
            token = deployment.admin.call("add_user", name="user-7").token
            callers = {
                "admin": deployment.http(deployment.server),
                "member": deployment.http(deployment.server, token),
            }
            for path in ("/v1/runs", "/v1/runs?status=failed", "/v1/runs?kind=plan", "/v1/stats"):
                worst = max(
                    statistics.median(
                        timed(lambda: http.get(path).raise_for_status())[0] for _ in range(9)
                    )
                    for http in callers.values()
                )
                bench.report(
                    f"{mode}: GET {path} with 100,000 runs", worst * 1000, "ms", at_most=100
                )
            # The first scrape adds up all 100,000 attempts, which workers would have done by then.
            scrape = callers["admin"].get
            first, *later = (
                timed(lambda: scrape("/metrics").raise_for_status())[0] for _ in range(10)
            )
            bench.report(f"{mode}: GET /metrics with 100,000 attempts to add up", first, "s")
            usual_ms = statistics.median(later) * 1000
            bench.report(f"{mode}: GET /metrics with 100,000 runs", usual_ms, "ms", at_most=100)


def _fill(deployment, count):
    """Copy a real consult's rows, as if twenty people had asked over a hundred days."""
    url = make_url(
        deployment.env.get("MODELYARD_DATABASE_URL")
        or f"sqlite:///{deployment.folder}/home/modelyard.db"
    )
    database = create_engine(
        url.set(drivername="postgresql+psycopg") if deployment.is_cluster else url
    )
    models = [f"openrouter:vendor/model-{n}" for n in range(8)]
    types = ["code", "docs", "test", "debug", "script"]
    with database.begin() as sql:
        run, attempt, total = (
            sql.execute(t.select()).first()._asdict() for t in (runs, attempts, spend)
        )
        times = [run["created_at"] - n * 86.4 for n in range(count)]
        sql.execute(
            insert(runs),
            [
                run | {"id": f"r{n}", "owner": f"user-{n % 20}", "created_at": at}
                for n, at in enumerate(times)
            ],
        )
        sql.execute(
            insert(attempts),
            [
                attempt
                | {
                    "id": f"a{n}",
                    "run_id": f"r{n}",
                    "started_at": at,
                    "model": models[n % 8],
                    "task_type": types[n % 5],
                }
                for n, at in enumerate(times)
            ],
        )
        days = {time.strftime("%F", time.gmtime(at)) for at in times}
        sql.execute(
            insert(spend),
            [
                total | {"owner": f"user-{n}", "day": day, "model": model}
                for n in range(20)
                for day in days
                for model in models
            ],
        )
    database.dispose()


if __name__ == "__main__":
    run_chosen(
        [uneven_dag, in_flight, shared_texts, scaling, fairness, interruptions, large_record]
    )
