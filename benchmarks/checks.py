"""How often `tg.check_backward` names a planted bug, and how long it takes.

Run: python benchmarks/checks.py
"""

import statistics
import sys
import time
from pathlib import Path

import tinygrad_es as tg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.planted_bugs import LAYERS, load_source, make_inputs, plant_bug


def time_check(namespace, inputs):
    start = time.perf_counter()
    report = tg.check_backward(namespace["forward"], namespace["backward"], *inputs)
    return report, time.perf_counter() - start


def print_row(scale):
    right_seconds, wrong_seconds, accepted_count, named_count, misnamed_count = [], [], 0, 0, 0
    rejected_count = 0
    for name, case in LAYERS.items():
        inputs = make_inputs(name, scale=scale)
        report, seconds = time_check(load_source(case.source), inputs)
        right_seconds.append(seconds)
        rejected_count += not report.ok
        for right, wrong, mistake, _ in case.bugs:
            report, seconds = time_check(plant_bug(name, right, wrong), inputs)
            wrong_seconds.append(seconds)
            accepted_count += report.ok
            named_count += mistake in report.mistakes
            misnamed_count += bool(report.mistakes) and mistake not in report.mistakes
    times = [f"{statistics.median(x):.2f}; {max(x):.2f}" for x in (right_seconds, wrong_seconds)]
    counts = [
        rejected_count,
        accepted_count,
        f"{named_count} of {len(wrong_seconds)}",
        misnamed_count,
    ]
    print("|", " | ".join(map(str, [f"{scale}×", *counts, *times])), "|")


if __name__ == "__main__":
    counts = "Right, rejected | Buggy, accepted | Named | Misnamed"
    print(f"| Examples | {counts} | Right, s | Buggy, s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for scale in (1, 10):
        print_row(scale)
