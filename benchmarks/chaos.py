"""Plans under random worker kills, Redis kills and wipes: python -m benchmarks.chaos [--seed N]

Nothing is taken on Modelyard's word. Calls are counted at the provider, where each worker is known
by a key of its own, and a trigger in PostgreSQL notes when each step changed its status.
"""

import argparse
import random
import statistics
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import psycopg

from benchmarks.harness import Bench
from tests.support.deployment import key_of
from tests.support.driver import task
from tests.support.processes import eventually

WORKERS = 3
PLANS_PER_S = 8
FAULT_WEIGHTS = {"worker kills": 2, "Redis kills": 1, "Redis wipes": 1}
FAULT_GAP_S = (2, 6)
REDIS_DOWN_S = (0.2, 2)
LONGEST_WAIT_S = 180
# A call is in flight until its answer is stored, which a busy worker does within this time.
STORING_S = 1.0

NOTE_STATUS_CHANGES = """
CREATE TABLE status_changes (step text, status text, at double precision);
CREATE FUNCTION note_status_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO status_changes VALUES (NEW.id, NEW.status, extract(epoch FROM clock_timestamp()));
    RETURN NULL;
END $$;
CREATE TRIGGER status_changed AFTER UPDATE ON steps FOR EACH ROW
    WHEN (OLD.status <> NEW.status) EXECUTE FUNCTION note_status_change();
"""


@dataclass
class Fault:
    kind: str
    began: float
    ended: float


class Supervisor:
    """Keeps the workers running, and remembers when each was killed."""

    def __init__(self, deployment):
        self._deployment = deployment
        self._workers = [(key_of("openrouter"), deployment.runners[0])]
        self._workers += [self._start() for _ in range(WORKERS - 1)]
        for _, worker in self._workers:
            worker.wait_until_ready()
        self.killed_at = {}
        self.crashes = 0

    def kill(self, slot):
        key, worker = self._workers[slot]
        worker.kill()
        self.killed_at[key] = time.monotonic()
        self._workers[slot] = self._start()

    def restart_the_dead(self):
        for slot, (_, worker) in enumerate(self._workers):
            if not worker.alive:
                # One that finds no Redis at start-up is meant to exit.
                if "worker_ready" in worker.output:
                    self.crashes += 1
                    print(f"A worker crashed:\n{worker.output[-8000:]}", file=sys.stderr)
                self._workers[slot] = self._start()

    def watch_until(self, moment):
        while (left_s := moment - time.monotonic()) > 0:
            self.restart_the_dead()
            time.sleep(min(left_s, 0.1))

    def _start(self):
        key = f"sk-chaos-worker-{len(self._deployment.processes)}"
        return key, self._deployment.spawn("worker", ready="worker_ready", OPENROUTER_API_KEY=key)


def random_plan(dice, number):
    """Two to eight steps, whose ids are unique among all plans."""
    ids = [f"{number}-{position}" for position in range(dice.randint(2, 8))]
    return [
        task(
            id,
            *dice.sample(ids[:position], min(position, dice.randint(0, 2))),
            sleep=dice.choice([0.05, 0.1, 0.3, 1.0]),
        )
        for position, id in enumerate(ids)
    ]


def submit_steadily(driver, plans, start):
    run_ids = []
    for number, tasks in enumerate(plans):
        time.sleep(max(0, start + number / PLANS_PER_S - time.monotonic()))
        run_ids.append(driver.start_plan(*tasks))
    return run_ids


def cause_faults(dice, redis, supervisor, start, duration_s):
    faults, offset_s = [], 0
    while (offset_s := offset_s + dice.uniform(*FAULT_GAP_S)) < duration_s:
        supervisor.watch_until(start + offset_s)
        (kind,) = dice.choices(list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()))
        began = time.monotonic()
        if kind == "worker kills":
            supervisor.kill(dice.randrange(WORKERS))
        elif kind == "Redis wipes":
            redis.wipe()
        else:
            redis.kill()
            supervisor.watch_until(began + dice.uniform(*REDIS_DOWN_S))
            redis.start().wait_until_ready()
        faults.append(Fault(kind, began, time.monotonic()))
    return faults


def wait_for_every_run(driver, supervisor):
    def all_have_stopped():
        supervisor.restart_the_dead()
        return not any(driver.call("list_runs", status=s).runs for s in ("queued", "running"))

    with suppress(TimeoutError):  # what is still active is then counted as lost
        eventually(all_have_stopped, timeout=LONGEST_WAIT_S, interval=0.2)


def status_histories(sql):
    """Each step's (time, status) pairs, on the clock that the provider and the faults use."""
    offset_s = time.time() - time.monotonic()
    histories = defaultdict(list)
    for step, status, at in sql.execute("SELECT * FROM status_changes ORDER BY at"):
        histories[step].append((at - offset_s, status))
    return histories


def calls_by_step(provider):
    calls = defaultdict(list)
    for call in provider.calls:
        calls[call.task.removeprefix("do ").partition(".")[0]].append(call)
    return calls


def is_complete(run):
    return run.status == "succeeded" and all(f"do {s.id}." in s.output for s in run.steps)


def ran_after_finishing(history, calls):
    finished_at = min((at for at, status in history if status == "succeeded"), default=float("inf"))
    return history[-1][0] > finished_at or any(call.started > finished_at for call in calls)


def kill_that_interrupted(call, repeat, killed_at):
    """When the call's own worker was killed, if the call was in flight then."""
    at = killed_at.get(call.headers["Authorization"].removeprefix("Bearer "))
    return at if at and at < repeat.started and at < call.ended + STORING_S else None


def redis_recovery_s(fault, histories):
    """From Redis's return until every step whose message it could have lost has started."""
    starts = (
        left_at
        for history in histories.values()
        for (queued_at, status), (left_at, _) in pairwise(history)
        if status == "queued" and queued_at < fault.ended < left_at
    )
    return max(starts, default=fault.ended) - fault.ended


def report_spread(bench, name, seconds):
    if seconds:
        bench.report(f"{name}, median", statistics.median(seconds), "s")
        bench.report(f"{name}, worst", max(seconds), "s")


def chaos(bench, seed, plan_count):
    dice = random.Random(seed)
    plans = [random_plan(dice, number) for number in range(plan_count)]
    with (
        bench.deploy("cluster") as deployment,
        psycopg.connect(deployment.env["MODELYARD_DATABASE_URL"], autocommit=True) as sql,
        ThreadPoolExecutor(1) as submitter,
    ):
        sql.execute(NOTE_STATUS_CHANGES)
        driver, supervisor = deployment.admin, Supervisor(deployment)
        start = time.monotonic()
        submitted = submitter.submit(submit_steadily, driver, plans, start)
        faults = cause_faults(dice, deployment.redis, supervisor, start, plan_count / PLANS_PER_S)
        run_ids = submitted.result()
        wait_for_every_run(driver, supervisor)
        wall_s = time.monotonic() - start
        runs, histories = [driver.view(id) for id in run_ids], status_histories(sql)

    calls = calls_by_step(bench.provider)
    repeats = [
        (kill_that_interrupted(call, repeat, supervisor.killed_at), repeat)
        for of_one_step in calls.values()
        for call, repeat in pairwise(of_one_step)
    ]
    closers = Counter(phase.closed_by for run in runs for phase in run.phases)

    bench.report(f"seed {seed}: plans acknowledged", len(runs), at_least=plan_count)
    bench.report("steps", sum(map(len, plans)))
    for kind in FAULT_WEIGHTS:
        bench.report(kind, sum(fault.kind == kind for fault in faults))
    bench.report("workers that crashed by themselves", supervisor.crashes, at_most=0)
    bench.report("runs lost", sum(not is_complete(run) for run in runs), at_most=0)
    reruns = sum(ran_after_finishing(history, calls[step]) for step, history in histories.items())
    bench.report("finished steps rerun", reruns, at_most=0)
    bench.report("calls paid twice", len(repeats))
    unexplained = sum(kill is None for kill, _ in repeats)
    bench.report("calls paid twice that were not in flight at a kill", unexplained, at_most=0)
    bench.report("phases closed by their chord's callback", closers["callback"])
    bench.report("phases closed by the sweep", closers["sweep"])
    report_spread(
        bench,
        "from a worker's kill to its step's restart",
        [repeat.started - kill for kill, repeat in repeats if kill],
    )
    report_spread(
        bench,
        "from Redis's return until all queued steps start",
        [redis_recovery_s(fault, histories) for fault in faults if fault.kind != "worker kills"],
    )
    bench.report("from the first submission until every run has ended", wall_s, "s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--seed", type=int, default=1, help="fixes the plans and the faults")
    parser.add_argument("--plans", type=int, default=1000)
    options = parser.parse_args()
    with Bench() as bench:
        chaos(bench, options.seed, options.plans)
    sys.exit(1 if bench.missed else 0)


if __name__ == "__main__":
    main()
