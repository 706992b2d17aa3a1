"""Measure how well and how fast tasks are assessed, against two baselines."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from keyword_baseline import assess_by_keywords

from modelyard.domain.tasks import BANDS, Assessment, band_of
from modelyard.routing.classifier.assess import assess

HELD_OUT = Path(__file__).parents[1] / "training" / "held-out.jsonl"
MODERATE = BANDS.index("moderate")
MEGABYTE = 1_000_000

# The vocabulary is imported first so that pydantic's start-up is not counted.
COLD_START = """
import time, modelyard.domain.tasks
start = time.perf_counter()
from modelyard.routing.classifier.assess import assess
imported = time.perf_counter()
assess("fix the build")
print(imported - start, time.perf_counter() - imported)
"""


def report_accuracy(rows: list[dict[str, str]]) -> None:
    print(f"{len(rows)} prompts".ljust(18), "   type    band  within one")
    scorers: dict[str, Callable[[str], Assessment]] = {
        "modelyard": assess,
        "keywords": assess_by_keywords,
    }
    for name, scorer in scorers.items():
        found = [scorer(row["prompt"]) for row in rows]
        typed = statistics.mean(a.task_type == r["type"] for a, r in zip(found, rows, strict=True))
        bands = [BANDS.index(band_of(assessment.complexity)) for assessment in found]
        print(f"{name:18} {typed:7.1%} {_band_accuracy(bands, rows)}")
    print(f"{'always moderate':18} {'-':>7} {_band_accuracy([MODERATE] * len(rows), rows)}")


def _band_accuracy(bands: list[int], rows: list[dict[str, str]]) -> str:
    gaps = [abs(band - BANDS.index(row["band"])) for band, row in zip(bands, rows, strict=True)]
    exact, near = (statistics.mean(gap <= limit for gap in gaps) for limit in (0, 1))
    return f"{exact:7.1%} {near:11.1%}"


def report_timings(prompts: list[str]) -> None:
    times = sorted(map(_milliseconds, prompts))
    print(f"one prompt: median {statistics.median(times):.2f} ms, slowest {times[-1]:.2f} ms")
    joined = "\n".join(prompts)
    large = (joined * (MEGABYTE // len(joined) + 1))[:MEGABYTE]
    print(f"1 MB: {_milliseconds(large):.2f} ms")
    starts = [
        subprocess.check_output([sys.executable, "-c", COLD_START], timeout=60).split()
        for _ in range(5)
    ]
    imported, loaded = (1000 * statistics.median(float(s[i]) for s in starts) for i in (0, 1))
    print(f"import: {imported:.1f} ms; first call, which loads the weights: {loaded:.1f} ms")


def _milliseconds(text: str) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        assess(text)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default=HELD_OUT,
        help=f"JSON lines with a prompt, a type and a band ({', '.join(BANDS)})",
    )
    lines = parser.parse_args().file.read_text(encoding="utf-8").split("\n")
    rows = [json.loads(line) for line in lines if line.strip()]
    report_accuracy(rows)
    print()
    report_timings([row["prompt"] for row in rows])


if __name__ == "__main__":
    main()
