"""What Prometheus is told."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import insert, update

from modelyard.runs import tally
from modelyard.runs.upkeep import Upkeep
from modelyard.storage.tables import attempts, runs
from tests.operations.promtool import ALERTS
from tests.support.deployment import ROOT
from tests.support.driver import statuses, task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error

METRIC = re.compile(r"modelyard_\w+")


class Scrape:
    def __init__(self, http):
        self.text = http.get("/metrics").raise_for_status().text
        self.families = list(text_string_to_metric_families(self.text))

    def samples(self, name, **labels):
        return [
            sample
            for family in self.families
            for sample in family.samples
            if sample.name == f"modelyard_{name}" and labels.items() <= sample.labels.items()
        ]

    def __call__(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    @property
    def counters(self):
        return [family for family in self.families if family.type != "gauge"]


def test_only_an_admin_reads_the_metrics(shared_embedded):
    server = shared_embedded.server
    member = shared_embedded.driver(server).call("add_user", name="onlooker").token
    refusals = [shared_embedded.http(server, token).get("/metrics") for token in (None, member)]
    assert [refusal.status_code for refusal in refusals] == [401, 403]


@pytest.mark.parametrize("cluster", [False, True])
def test_attempts_are_counted_once_and_outlive_their_runs(deploy, provider, cluster):
    deployment = deploy(cluster=cluster, config={"runs": {"retention_days": 1}})
    server = deployment.serve()
    # An embedded process of its own on the same database, which can also be told when to prune.
    driver = deployment.in_process(keys=deployment.keys, MODELYARD_REDIS_URL=None)
    service, http = driver.client.service, deployment.http(server)

    def write(statement):
        driver.portal.call(service.database.write, lambda sql: sql.execute(statement).rowcount)

    provider.always("glm", error(401))
    provider.always("openrouter", answer("fine", cost=0.1))
    made = [driver.ask(model) for model in ("glm", "deepseek", "deepseek")]
    template = made[1].steps[0].attempts[0].model_dump() | {"run_id": made[1].id, "step_id": "x"}
    for ms in (1000, 1001, 400_000):
        slow = {"id": str(ms), "model": "acme:slow:1", "latency_ms": ms, "cost_usd": None}
        write(insert(attempts).values(template | slow))
        driver.portal.call(service.database.write, tally.add_batch)
    made.append(driver.ask())

    before = Scrape(http)
    assert before("attempts_total", provider="glm", outcome="auth_error") == 1
    assert before("attempts_total", provider="openrouter", outcome="ok") == 4
    assert before("cost_usd_total") == pytest.approx(sum(run.cost_usd for run in made))
    assert before("tokens_total", provider="openrouter", direction="output") == 4 * 20
    assert before("unpriced_attempts_total", provider="acme", model="slow:1") == 3
    bucket = "attempt_duration_seconds_bucket"
    bounds = ("0.5", "1.0", "2.5", "320.0", "+Inf")
    assert [before(bucket, provider="acme", le=le) for le in bounds] == [0, 1, 2, 2, 3]
    assert before("attempt_duration_seconds_sum", provider="acme") == 402.001

    write(update(runs).values(created_at=0, finished_at=0))
    driver.portal.call(Upkeep(service.engine, service.executor, adopts=False).prune)

    assert driver.call("list_runs").runs == []
    assert Scrape(http).counters == before.counters


def test_every_replica_reports_the_clusters_queues_workers_and_breakers(deploy, provider):
    cluster = deploy(
        cluster=True, config={"runs": {"steps_per_user": 3}, "breaker": {"failures": 1}}
    )
    one, other = cluster.serve(), cluster.serve(command="api")
    driver, http = cluster.driver(one), cluster.http(other)
    provider.always("openrouter", hold := Hold())
    provider.always("glm", error(500))

    run_id = driver.start_plan(*(task(id) for id in "abcde"), task("last", "a"))
    unserved = Scrape(http)
    assert (unserved("workers"), unserved("runs", status="queued")) == (0, 1)
    assert unserved("steps", provider="none", status="queued") == 3

    cluster.worker("--concurrency", "1", keys=["openrouter", "glm"])
    eventually(lambda: "running" in statuses(driver.view(run_id)).values())
    busy = Scrape(http)
    by_status = {s.labels["status"]: s.value for s in busy.samples("steps", provider="openrouter")}
    assert by_status == {"running": 1, "queued": 2, "ready": 2}
    assert busy("queue_age_seconds", provider="openrouter") > unserved("queue_age_seconds") > 0
    assert (busy("workers"), busy("provider_workers", provider="glm")) == (1, 1)

    hold.release()
    driver.wait(run_id)
    driver.ask("glm")
    idle = Scrape(http)
    assert (idle("steps"), idle("queue_age_seconds"), idle("runs")) == (0, 0, 0)
    assert idle("breaker_open", breaker="glm") == 1
    assert idle.text == Scrape(cluster.http(one)).text

    served = {sample.name for family in idle.families for sample in family.samples}
    assert set(METRIC.findall(ALERTS.read_text())) <= served
    documented = set(METRIC.findall((ROOT / "docs" / "monitoring.md").read_text()))
    assert documented == {re.sub("_(bucket|count|sum)$", "", name) for name in served}

    cluster.redis.kill()
    blind = Scrape(http)
    assert (idle("redis_up"), blind("redis_up"), blind.samples("workers")) == (1, 0, [])
    assert blind.counters == idle.counters
