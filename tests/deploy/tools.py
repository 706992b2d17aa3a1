"""Helm, Compose and promtool, which check the deployment's files."""

import shutil
import subprocess

import pytest
import yaml

from tests.support.deployment import ROOT

CHART = ROOT / "deploy" / "helm" / "modelyard"
ALERTS = CHART / "files" / "alerts.yml"


def tool(name, *arguments, **options):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed, and scripts/check could not fetch it")
    return subprocess.run([name, *arguments], capture_output=True, text=True, timeout=60, **options)


def output_of(name, *arguments, **options):
    ran = tool(name, *arguments, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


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
