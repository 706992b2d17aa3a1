"""Plans under random kills, freezes and Redis wipes: python -m benchmarks.chaos [--seed N]

Nothing is taken on Modelyard's word. Calls are counted and billed at the provider, where each
worker is known by a key of its own, and a trigger in PostgreSQL notes each change of a step's
status.
"""

import argparse
import asyncio
import math
import random
import statistics
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import psycopg

from benchmarks.harness import Bench
from modelyard.base.errors import Unavailable
from tests.support.deployment import key_of
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import answer

WORKERS = 3
PLANS_PER_S = 8
# Faults come in rounds, each with this many of every kind, in a random order.
FAULTS_IN_A_ROUND = {
    "worker kills": 3,
    "worker freezes": 1,
    "PostgreSQL freezes": 1,
    "Redis kills": 1,
    "Redis wipes": 1,
}
FAULT_GAP_S = (2, 6)
REDIS_DOWN_S = (0.2, 2)
FROZEN_S = (8, 20)
LONGEST_WAIT_S = 180
# A worker that wakes learns within this time that it has lost its steps.
WAKING_S = 2.0
# Every call is billed, even one whose caller never reads the answer.
USD_PER_CALL = 0.001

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
    # The key of the worker that it struck, if it struck one.
    worker: str | None = None


class Supervisor:
    """Keeps the workers running, and kills or freezes them on request."""

    def __init__(self, deployment):
        self._deployment = deployment
        self._workers = [(key_of("openrouter"), deployment.runners[0])]
        self._workers += [self._start() for _ in range(WORKERS - 1)]
        for _, worker in self._workers:
            worker.wait_until_ready()
        self._thaw_at = {}
        self.crashes = 0

    def kill(self, slot):
        key, worker = self._workers[slot]
        worker.kill()
        self._workers[slot] = self._start()
        return key

    def freeze(self, slot, until):
        key, worker = self._workers[slot]
        worker.freeze()
        self._thaw_at[worker] = until
        return key

    def look_after_workers(self):
        for worker in [each for each, at in self._thaw_at.items() if at <= time.monotonic()]:
            worker.thaw()
            del self._thaw_at[worker]
        for slot, (_, worker) in enumerate(self._workers):
            if not worker.alive:
                # One that finds no Redis or PostgreSQL at start-up is meant to exit.
                if "worker_ready" in worker.output:
                    self.crashes += 1
                    print(f"A worker crashed:\n{worker.output[-8000:]}", file=sys.stderr)
                self._workers[slot] = self._start()

    def watch_until(self, moment):
        while (left_s := moment - time.monotonic()) > 0:
            self.look_after_workers()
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


async def billed_answer(request, seen):
    await asyncio.sleep(float(seen.task.rpartition("[sleep ")[2].partition("]")[0]))
    return await answer(f"did <{seen.task[:60]}>", cost=USD_PER_CALL)(request, seen)


def submit_steadily(driver, plans, start):
    def submit(number, tasks):
        with suppress(Unavailable):  # the key makes it safe to try again
            return driver.start_plan(*tasks, idempotency_key=f"plan-{number}")

    run_ids = []
    for number, tasks in enumerate(plans):
        time.sleep(max(0, start + number / PLANS_PER_S - time.monotonic()))
        run_ids.append(eventually(partial(submit, number, tasks), timeout=60, interval=0.5))
    return run_ids


def kinds_of_fault(dice):
    kinds = list(Counter(FAULTS_IN_A_ROUND).elements())
    while True:
        yield from dice.sample(kinds, len(kinds))


def cause_fault(kind, dice, postgres, redis, supervisor):
    began = time.monotonic()
    match kind:
        case "worker kills":
            return Fault(kind, began, began, supervisor.kill(dice.randrange(WORKERS)))
        case "worker freezes":  # other faults go on meanwhile
            until = began + dice.uniform(*FROZEN_S)
            return Fault(kind, began, until, supervisor.freeze(dice.randrange(WORKERS), until))
        case "PostgreSQL freezes":
            postgres.freeze()
            supervisor.watch_until(began + dice.uniform(*FROZEN_S))
            postgres.thaw()
        case "Redis kills":
            redis.kill()
            supervisor.watch_until(began + dice.uniform(*REDIS_DOWN_S))
            redis.start().wait_until_ready()
        case "Redis wipes":
            redis.wipe()
    return Fault(kind, began, time.monotonic())


def cause_faults(dice, postgres, redis, supervisor, until):
    faults, kinds = [], kinds_of_fault(dice)
    while (moment := time.monotonic() + dice.uniform(*FAULT_GAP_S)) < until:
        supervisor.watch_until(moment)
        faults.append(cause_fault(next(kinds), dice, postgres, redis, supervisor))
    # A worker that is still frozen has calls to report.
    supervisor.watch_until(max((fault.ended for fault in faults), default=0) + WAKING_S)
    return faults


def wait_for_every_run(driver, supervisor):
    def all_have_stopped():
        supervisor.look_after_workers()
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


def spent_usd(sql):
    return sql.execute("SELECT sum(cost_usd) FROM spend").fetchone()[0]


def calls_by_step(provider):
    calls = defaultdict(list)
    for call in provider.calls:
        calls[call.task.removeprefix("do ").partition(".")[0]].append(call)
    return calls


def is_complete(run):
    return run.status == "succeeded" and all(f"do {s.id}." in s.output for s in run.steps)


def faults_of_its_worker(call, faults):
    key = call.headers["Authorization"].removeprefix("Bearer ")
    return [fault for fault in faults if fault.worker == key]


def was_sent_on_waking(call, faults):
    """Whether its worker was frozen just as it was about to send this call."""
    own = faults_of_its_worker(call, faults)
    return any(fault.began < call.started < fault.ended + WAKING_S for fault in own)


def ran_after_finishing(history, calls, faults):
    finished_at = min((at for at, status in history if status == "succeeded"), default=math.inf)
    late = [call for call in calls if call.started > finished_at]
    return history[-1][0] > finished_at or not all(was_sent_on_waking(c, faults) for c in late)


def fault_that_interrupted(call, history, faults):
    """The kill or freeze of the call's own worker, if that came while it held the step."""
    given_up_at = min((at for at, _ in history if at > call.started), default=math.inf)
    own = faults_of_its_worker(call, faults)
    return next(
        (f for f in own if f.began < given_up_at and call.started < f.ended + WAKING_S), None
    )


def met_a_freeze(began, ended, faults):
    freezes = (fault for fault in faults if fault.kind.endswith("freezes"))
    return any(each.began < ended and began < each.ended + WAKING_S for each in freezes)


def restarts_s(repeats, faults):
    """From each kill to its step's restart, unless a freeze came in between."""
    return [
        repeat.started - fault.began
        for fault, repeat in repeats
        if fault and not met_a_freeze(fault.began, repeat.started, faults)
    ]


def redis_recoveries_s(faults, histories):
    """The recovery from each fault of Redis, unless a freeze came in between."""
    of_redis = (fault for fault in faults if fault.kind.startswith("Redis"))
    recoveries = ((fault, redis_recovery_s(fault, histories)) for fault in of_redis)
    return [
        recovery_s
        for fault, recovery_s in recoveries
        if not met_a_freeze(fault.began, fault.ended + recovery_s, faults)
    ]


def report_money(bench, runs, calls, booked_usd):
    steps = [*run.steps for run in runs]
    booked = {step.id: sum(each.cost_usd or 0 for each in step.attempts) for step in steps}
    bills = {step: len(made) * USD_PER_CALL for step, made in calls.items()}
    bench.report("the provider's true bill", sum(bills.values()), "USD")
    bench.report("booked", booked_usd, "USD", at_least=round(sum(bills.values()) - 1e-6, 6))
    estimates = [each for step in steps for each in step.attempts if each.estimated]
    bench.report("calls booked as estimates", len(estimates))
    bench.report("booked as estimates", sum(each.cost_usd or 0.0 for each in estimates), "USD")
    # Step by step, because one high estimate would hide many calls that are missing.
    unbooked = sum(booked.get(step, 0) < bill - 1e-9 for step, bill in bills.items())
    bench.report("steps booked below their bill", unbooked, at_most=0)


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
        bench.provider.always("", billed_answer)
        driver, supervisor = deployment.admin, Supervisor(deployment)
        spent_before_usd = spent_usd(sql)
        start = time.monotonic()
        submitted = submitter.submit(submit_steadily, driver, plans, start)
        until = start + plan_count / PLANS_PER_S
        faults = cause_faults(dice, bench.postgres, deployment.redis, supervisor, until)
        run_ids = submitted.result()
        wait_for_every_run(driver, supervisor)
        wall_s = time.monotonic() - start
        runs, histories = [driver.view(id) for id in run_ids], status_histories(sql)
        booked_usd = spent_usd(sql) - spent_before_usd

    calls = calls_by_step(bench.provider)
    repeats = [
        (fault_that_interrupted(call, histories[step], faults), repeat)
        for step, of_one_step in calls.items()
        for call, repeat in pairwise(of_one_step)
    ]
    closers = Counter(phase.closed_by for run in runs for phase in run.phases)

    bench.report(f"seed {seed}: plans acknowledged", len(runs), at_least=plan_count)
    bench.report("steps", sum(map(len, plans)))
    for kind in FAULTS_IN_A_ROUND:
        bench.report(kind, sum(fault.kind == kind for fault in faults))
    bench.report("workers that crashed by themselves", supervisor.crashes, at_most=0)
    bench.report("runs lost", sum(not is_complete(run) for run in runs), at_most=0)
    reruns = sum(
        ran_after_finishing(history, calls[step], faults) for step, history in histories.items()
    )
    bench.report("finished steps rerun", reruns, at_most=0)
    bench.report("calls paid twice", len(repeats))
    unexplained = sum(
        not (fault or was_sent_on_waking(repeat, faults)) for fault, repeat in repeats
    )
    bench.report("calls paid twice whose worker was not killed or frozen", unexplained, at_most=0)
    report_money(bench, runs, calls, booked_usd)
    bench.report("phases closed by their chord's callback", closers["callback"])
    bench.report("phases closed by the sweep", closers["sweep"])
    report_spread(
        bench,
        "from a worker's kill to its step's restart",
        restarts_s(repeats, faults),
    )
    report_spread(
        bench,
        "from Redis's return until all queued steps start",
        redis_recoveries_s(faults, histories),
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
