"""The example alerts are quiet while all is well, and each fires once for its own fault."""

import yaml

from tests.deploy.tools import ALERTS, check_queries

RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
MODEL = 'provider="glm",model="glm-5"'
# In promtool's notation, `a+bx60` starts at a and grows by b each minute for an hour.
HEALTHY = {
    "modelyard_redis_up{}": "1x60",
    "modelyard_workers{}": "2x60",
    'modelyard_queue_age_seconds{provider="glm"}': "30x60",
    'modelyard_breaker_open{breaker="glm"}': "0x60",
    f'modelyard_attempts_total{{{MODEL},outcome="ok"}}': "0+10x60",
    f'modelyard_attempts_total{{{MODEL},outcome="timeout"}}': "0+1x60",
    f'modelyard_attempts_total{{{MODEL},outcome="cancelled"}}': "0+10x60",
    f'modelyard_attempts_total{{{MODEL},outcome="auth_error"}}': "7x60",
    f'modelyard_attempt_duration_seconds_bucket{{{MODEL},le="160.0"}}': "0+21x60",
    f'modelyard_attempt_duration_seconds_bucket{{{MODEL},le="320.0"}}': "0+21x60",
    f'modelyard_attempt_duration_seconds_bucket{{{MODEL},le="+Inf"}}': "0+21x60",
    # 15 USD an hour, which would pass the limit if it were counted for each replica.
    f"modelyard_cost_usd_total{{{MODEL}}}": "0+0.25x60",
}
FAULTS = {
    "ModelyardDown": {"modelyard_redis_up{}": "1x10"},
    "ModelyardRedisDown": {"modelyard_redis_up{}": "0x60"},
    "ModelyardNoWorkers": {"modelyard_workers{}": "0x60"},
    "ModelyardQueueStalled": {'modelyard_queue_age_seconds{provider="glm"}': "0+60x60"},
    "ModelyardBreakerOpen": {'modelyard_breaker_open{breaker="glm"}': "1x60"},
    "ModelyardKeyRefused": {
        f'modelyard_attempts_total{{{MODEL},outcome="no_balance"}}': "_x50 3x10"
    },
    "ModelyardModelFailing": {f'modelyard_attempts_total{{{MODEL},outcome="timeout"}}': "0+10x60"},
    "ModelyardModelSlow": {
        f'modelyard_attempt_duration_seconds_bucket{{{MODEL},le="160.0"}}': "0+10x60"
    },
    "ModelyardSpendingFast": {f"modelyard_cost_usd_total{{{MODEL}}}": "0+1x60"},
}


def test_each_alert_fires_once_for_its_fault_and_for_no_other(tmp_path):
    assert list(FAULTS) == [rule["alert"] for rule in RULES]
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    cases = [
        (HEALTHY | fault, firing, "60m", {f'{{alertname="{alert}"}}': 1})
        for alert, fault in FAULTS.items()
    ]
    check_queries(tmp_path, [(HEALTHY, firing, "60m", {}), *cases])
