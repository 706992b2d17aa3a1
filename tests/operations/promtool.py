"""Have promtool evaluate queries, with the example alerts loaded, on series that a test gives."""

import yaml

from tests.deploy.rehearsal import output_of
from tests.support.deployment import ROOT

ALERTS = ROOT / "deploy" / "helm" / "modelyard" / "files" / "alerts.yml"


def check_queries(folder, cases):
    """A case is the series, a query, a time and its answer. Two replicas report each series."""
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": name.replace("{", f'{{pod="{pod}",instance="{pod}",'), "values": values}
                for name, values in series.items()
                for pod in ("one", "other")
            ],
            "promql_expr_test": [
                {
                    "expr": query,
                    "eval_time": time,
                    "exp_samples": [{"labels": of, "value": n} for of, n in answer.items()],
                }
            ],
        }
        for series, query, time, answer in cases
    ]
    (file := folder / "cases.yml").write_text(
        yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests})
    )
    output_of("promtool", "test", "rules", file)
