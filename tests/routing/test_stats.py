"""Verdicts feed the quality figures, which advise and change nothing."""

import pytest

from modelyard.catalog.load import build_catalog
from modelyard.domain.stats import ModelQuality, ModelStats
from modelyard.routing.suggestions import suggestions
from tests.support.answer_check import FAIL, PASS, WORK, script

FLASH, QWEN = "gemini:gemini-3.8-flash", "openrouter:qwen/qwen3.6-max-preview"
NO_LADDER = {"verification": {"ladders": {"gemini-flash": []}, "unattended_top": "gemini-flash"}}


@pytest.mark.parametrize("cluster", [False, True])
def test_stats_point_to_the_model_that_passes_more_often(deploy, provider, cluster):
    deployment = deploy(cluster=cluster, keys=["gemini", "openrouter"], config=NO_LADDER)
    deployment.workers(int(cluster))
    driver = deployment.in_process()
    assert driver.call("router_stats").suggestions == []
    provider.always("openrouter:deepseek", FAIL)  # it verifies Gemini's work
    script(provider, PASS)
    tasks = [
        {"id": f"{model}{n}", "description": WORK, "taskType": "docs", "model": model}
        for model, count in {"gemini-flash": 5, "qwen": 10}.items()
        for n in range(count)
    ]
    driver.run_plan(*tasks, verify=True, unattended=True)

    def check():
        stats = driver.call("router_stats", task_type="docs")
        figures = {model: each.byTaskType["docs"] for model, each in stats.quality.items()}
        assert {m: (f.verdicts, f.passRate) for m, f in figures.items()} == {
            FLASH: (15, 0),
            QWEN: (10, 1),
        }
        (advice,) = stats.suggestions
        assert (advice.current, advice.suggested) == (FLASH, QWEN)
        assert f'moderate = "{QWEN}"' in advice.remedy

    check()
    if cluster:
        deployment.redis.wipe()
        check()
    assert driver.call("route", prompt="x", task_type="docs", complexity=5).model == "gemini-flash"


def quality(total, success, verdicts=0, passes=None):
    times = dict.fromkeys(["avgLatencyMs", "p50LatencyMs", "p95LatencyMs"], 1)
    figures = ModelStats(
        total=total, successRate=success, costUsd=0, verdicts=verdicts, passRate=passes, **times
    )
    return ModelQuality(overall=figures, byTaskType={"docs": figures})


@pytest.mark.parametrize(
    ("current", "rival", "advised"),
    [
        (quality(100, 0.6), quality(100, 0.99), True),
        (quality(100, 0.9), quality(100, 0.95), False),
        (quality(4, 0.0), quality(100, 1.0), False),
        (quality(100, 0.6, 60, 0.95), quality(100, 0.99, 90, 0.3), False),
    ],
    ids=["clear gap", "within chance", "too few", "answers more but worse"],
)
def test_only_a_gap_beyond_chance_is_pointed_out(current, rival, advised):
    assert bool(list(suggestions(build_catalog({}), {FLASH: current, QWEN: rival}))) is advised
