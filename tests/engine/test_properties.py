"""Random DAGs under duplicated, dropped and reordered messages, against a real database."""

import time
from functools import partial
from itertools import compress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import create_engine, make_url, select, update

from modelyard.catalog.load import build_catalog
from modelyard.catalog.schema import RunLimits
from modelyard.dispatch.base import PhaseRef
from modelyard.domain.calls import Attempt, Call
from modelyard.domain.rungs import Rung
from modelyard.domain.runs import (
    ACTIVE,
    UNSETTLED,
    Empty,
    ResumeInput,
    RunSpec,
    StepResult,
    StepSpec,
    SubmitOptions,
)
from modelyard.engine import lapsed, leases, lifecycle, queries, sweep
from modelyard.engine.claims import Claim, claim
from modelyard.engine.resume import resume
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.engine.workflow import NextCall, StepOutcome
from modelyard.routing.router import Router, RoutingConditions
from modelyard.storage.tables import metadata, phases, steps
from modelyard.workflows.plan.workflow import PlanInput, PlanWorkflow

WINDOW = 3
LIMITS = RunLimits(lease_s=1000, max_lost_leases=2, steps_per_user=WINDOW, deadline_s=1000)
CALL = Call(model="m", chain=[Rung("p", "m")], text="do it", max_tokens=1)
PLAN = PlanWorkflow(Router(build_catalog({}), {}))
INPUT = PlanInput(conditions=RoutingConditions())
SOME = st.integers(0, 100)
DELIVERIES = st.sampled_from(["once", "once", "once", "twice", "lost"])
ENDS = st.sampled_from(["succeeded", "succeeded", "failed", "handed_back", "defer", "again", "die"])
DAGS = st.lists(
    st.tuples(st.sets(SOME, max_size=3), st.sampled_from([False, False, True])),
    min_size=1,
    max_size=8,
)


class Cluster(RuleBasedStateMachine):
    """The broker is a bag of messages, and the workers are a bag of leases, live or stale."""

    def __init__(self, database):
        super().__init__()
        self.database = database
        self.messages, self.leases = [], []
        self.answers, self.newest_lease = {}, {}
        self.calls_paid = 0

    def commit(self, work, *arguments):
        with self.database.begin() as sql:
            unit = UnitOfWork(sql, "cluster", LIMITS, {"plan": PLAN})
            value = unit.apply(lambda unit: work(unit, *arguments))
        self.messages += [
            *unit.outbox.to_run,
            *unit.outbox.to_report,
            *unit.outbox.drained,
        ]
        return value

    def view(self):
        with self.database.begin() as sql:
            return queries.view(sql, self.run_id, None)

    @initialize(dag=DAGS)
    def submit(self, dag):
        self.specs = {
            str(n): StepSpec(
                str(n), CALL, needs=sorted({str(i % n) for i in needs if n}), after_any=any_end
            )
            for n, (needs, any_end) in enumerate(dag)
        }
        spec = RunSpec("plan", "", list(self.specs.values()), interactive=False, input=INPUT)
        self.run_id = self.commit(lifecycle.submit, spec, SubmitOptions("owner"))

    @precondition(lambda self: self.messages)
    @rule(fates=st.lists(st.tuples(SOME, DELIVERIES), min_size=1, max_size=3))
    def deliver(self, fates):
        messages = []
        for which, fate in fates[: len(self.messages)]:
            message = self.messages[which % len(self.messages)]
            if fate != "twice":
                self.messages.remove(message)
            if fate != "lost" and isinstance(message, PhaseRef):
                self.commit(lifecycle.close_phase, message.run_id, message.id, "callback")
            elif fate != "lost":
                messages.append(message)
        claims = self.commit(claim, messages, "worker", None) if messages else []
        taken = [each for each in claims if isinstance(each, Claim)]
        assert len({each.lease.step_id for each in taken}) == len(taken)
        for claimed in taken:
            lease = claimed.lease
            spec = self.specs[lease.step_id]
            assert spec.id not in self.answers
            assert spec.after_any or set(spec.needs) <= self.answers.keys()
            given = [each.body for each in PLAN.prepare(claimed.work).prompt.attachments]
            assert given == [self.answers[id] for id in spec.needs if id in self.answers]
            self.leases.append(lease)
            self.newest_lease[spec.id] = lease.token

    @precondition(lambda self: self.leases)
    @rule(ends=st.lists(st.tuples(SOME, ENDS), min_size=1, max_size=3))
    def work(self, ends):
        finishes = []
        for which, end in ends[: len(self.leases)]:
            lease = self.leases.pop(which % len(self.leases))
            self.calls_paid += end != "die"
            attempts = [paid_attempt(lease.token)]
            if end == "defer":
                self.commit(leases.defer, lease, attempts, which % 2)
            elif end == "again":
                if self.commit(leases.continue_step, lease, attempts, NextCall(CALL, Empty())):
                    assert self.newest_lease[lease.step_id] == lease.token
            elif end != "die":
                result = StepResult(model="m", output=lease.token if end == "succeeded" else None)
                finishes.append(leases.StepCompletion(lease, attempts, StepOutcome(end, result)))
        if not finishes:
            return
        for lease, _, outcome in compress(finishes, self.commit(leases.complete, finishes)):
            assert self.newest_lease[lease.step_id] == lease.token
            if outcome.status == "succeeded":
                self.answers[lease.step_id] = lease.token
        # As after a commit whose acknowledgement was lost.
        assert not any(self.commit(leases.complete, finishes))

    @rule()
    def let_everything_lapse_and_sweep(self):
        with self.database.begin() as sql:
            for table in (steps, phases):
                sql.execute(update(table).where(table.c.due_at > 0).values(due_at=1))
        horizon = time.time()
        for lease in self.commit(lapsed.find_lapsed, horizon):
            self.commit(lapsed.reap, lease.step.run_id, [lease.token], horizon)
        for repair in self.commit(partial(sweep.find_repairs, horizon=horizon, resends=True)):
            self.commit(repair)

    @rule(really=st.integers(0, 3))
    def cancel(self, really):
        if really == 0:
            self.commit(lifecycle.cancel, self.run_id)

    @rule(supplies=st.booleans())
    def resume(self, supplies):
        run = self.view()
        if unanswered := [s.id for s in run.steps if s.status not in (*UNSETTLED, "succeeded")]:
            outputs = {unanswered[0]: "supplied"} if supplies else {}
            self.commit(resume, self.run_id, ResumeInput(outputs))
            self.answers |= outputs

    @invariant()
    def the_record_agrees_with_what_happened(self):
        run = self.view()
        assert {s.id: s.output for s in run.steps if s.status == "succeeded"} == self.answers
        assert run.steps_settled == sum(s.status not in UNSETTLED for s in run.steps)
        assert run.status in ACTIVE or run.steps_settled == run.steps_total
        assert run.status != "succeeded" or len(self.answers) == len(self.specs)
        assert sum(s.status in ("queued", "running") for s in run.steps) <= WINDOW
        assert run.cost_usd == self.calls_paid
        with self.database.begin() as sql:
            counts = sql.scalars(select(phases.c.unsettled).where(phases.c.run_id == self.run_id))
            assert min(counts, default=0) >= 0

    def teardown(self):
        """Once the faults stop, the run finishes."""
        if not hasattr(self, "run_id"):
            return
        for _ in range(2 * len(self.specs) + 3):
            self.let_everything_lapse_and_sweep()
            self.resume(supplies=False)
            while self.messages or self.leases:
                self.work([(0, "succeeded")]) if self.leases else self.deliver([(0, "once")])
            if self.view().status not in ACTIVE and len(self.answers) == len(self.specs):
                break
        assert self.view().status == "succeeded"
        assert all(phase.closed_by for phase in self.view().phases)


def paid_attempt(id):
    return Attempt(
        id=id,
        model="p:m",
        task_type=None,
        outcome="ok",
        error=None,
        worker="w",
        started_at=1e9,
        latency_ms=1,
        input_tokens=1,
        output_tokens=1,
        cost_usd=1,
        estimated=False,
    )


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_the_engine_keeps_its_promises_whatever_becomes_of_its_messages(backend, request):
    url = "sqlite://"
    if backend == "postgresql":
        url = make_url(request.getfixturevalue("postgres").new_database()).set(
            drivername="postgresql+psycopg"
        )
    database = create_engine(url)
    request.addfinalizer(database.dispose)
    metadata.create_all(database)
    examples = settings(max_examples=80 if backend == "sqlite" else 25, stateful_step_count=40)
    run_state_machine_as_test(lambda: Cluster(database), settings=examples)
