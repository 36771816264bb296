"""Time a training step in every library: `python benchmarks/run.py [WORKLOAD ...]`.

Each implementation runs in its own process, from the same weights, and must reach the same loss.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np
from implementations import EAGER_BASELINES, JAX_RUNNERS, RUNNERS, TINYGRAD_ES_RUNNERS
from scalars import SCALAR_RUNNERS

WORKLOADS = {  # layer sizes, batch size, dtype, steps in one timing
    "book": ([3, 2, 1], 1, "float64", 2000),
    "moons": ([2, 16, 16, 1], 100, "float64", 1000),
    "digits": ([64, 64, 10], 32, "float32", 1000),
    "mnist": ([784, 128, 10], 64, "float32", 300),
    "wide": ([784, 512, 512, 10], 256, "float32", 40),
    "xor": ([2, 4, 1], 4, "float64", 2000),
    "deep": ([20, 48, 48, 48, 48, 3], 50, "float32", 500),
    "iris": ([4, 16, 3], 150, "float64", 1000),
    "wine": ([13, 32, 32, 3], 32, "float32", 1000),
    "letters": ([16, 100, 26], 64, "float32", 1000),
}
CLASSIFICATION_WORKLOADS = ("iris", "wine", "letters")  # implemented for tinygrad-es and JAX only
JOB_EPOCHS = {"xor-job": 10_000, "moons-job": 2000}  # timed from process start to trained model
SMALL_WORKLOADS = [name for name in WORKLOADS if name not in ("mnist", "wide")]
LEARNING_RATE, LOSS_CHECK_STEPS, REPEAT_COUNT = 0.001, 20, 5
WARMUP_SECONDS = 1  # long enough for every implementation to finish compiling


def get_peak_megabytes():
    if sys.platform == "win32":
        return math.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def make_workload_runner(workload, implementation):
    sizes, batch_size, dtype, _ = WORKLOADS[workload]
    rng = np.random.default_rng(0)
    shapes = [shape for n, m in pairwise(sizes) for shape in ((n, m), (m,))]
    params = [(rng.normal(size=shape) / math.sqrt(shape[0])).astype(dtype) for shape in shapes]
    x, y = (rng.normal(size=(batch_size, size)).astype(dtype) for size in (sizes[0], sizes[-1]))
    if workload in CLASSIFICATION_WORKLOADS:
        y = y.argmax(1)
    return RUNNERS[implementation](params, x, y, LEARNING_RATE)


def measure_implementation(workload, implementation):
    if workload in JOB_EPOCHS:  # the parent times the whole process
        run_steps = make_workload_runner(workload.removesuffix("-job"), implementation)
        return {"loss": run_steps(JOB_EPOCHS[workload])}
    if workload == "scalars":
        run_steps, step_count = SCALAR_RUNNERS[implementation](), 20_000
    else:
        run_steps = make_workload_runner(workload, implementation)
        step_count = WORKLOADS[workload][-1]
    loss, times = run_steps(LOSS_CHECK_STEPS), []
    warmup_deadline = time.perf_counter() + WARMUP_SECONDS
    while time.perf_counter() < warmup_deadline:
        run_steps(step_count)
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        run_steps(step_count)
        times.append((time.perf_counter() - start_time) / step_count * 1e6)
    return {"loss": loss, "us": statistics.median(times), "mb": get_peak_megabytes()}


def measure_workload(workload, implementations, round_count):
    """Return each implementation's best round. Rounds are interleaved, to even out system load."""
    results, times = {}, {name: [] for name in implementations}
    for name in implementations * round_count:
        command = [sys.executable, __file__, "--one", workload, name]
        start_time = time.perf_counter()
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        result.setdefault("us", (time.perf_counter() - start_time) * 1e6)
        times[name].append(result["us"])
        result["rounds"] = times[name]
        results[name] = min(result, results.get(name, result), key=lambda result: result["us"])
    losses = {name: result["loss"] for name, result in results.items()}
    if not math.isclose(min(losses.values()), max(losses.values()), rel_tol=2e-5):
        sys.exit(f"{workload}: the losses differ by more than rel_tol=2e-5: {losses}")
    return results


def print_table(title, columns, rows):
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def print_measurements(results):
    for title, key, decimal_places in (("µs a step", "us", 2), ("Peak MB", "mb", 0)):
        rows = {
            name: [
                f"{result[name][key]:,.{decimal_places}f}" if name in result else ""
                for result in results.values()
            ]
            for name in RUNNERS
        }
        print_table(title, results, {name: cells for name, cells in rows.items() if any(cells)})


def print_speedups(results):
    rows = {}
    for name, baseline_title, baselines in (
        ("eager", "the best eager tensor library", EAGER_BASELINES),
        ("train_step, no fast", "the best eager tensor library", EAGER_BASELINES),
        ("train_step, no fast", "jax.jit", ["jax.jit"]),
        ("train_step", "jax.jit", ["jax.jit"]),
        ("fit", "jax.lax.scan", ["jax.lax.scan"]),
        ("train_step", "NumPy", ["NumPy"]),
    ):
        speedups = {
            workload: min(result[key]["us"] for key in measured_baselines) / result[name]["us"]
            for workload, result in results.items()
            if name in result and (measured_baselines := result.keys() & baselines)
        }
        if speedups:
            small_speedups = [speedups[key] for key in speedups if key in SMALL_WORKLOADS]
            mean = statistics.geometric_mean(small_speedups or [math.nan])
            cells = [f"{speedups[key]:.2f}×" if key in speedups else "" for key in results]
            rows[f"{name} against {baseline_title}"] = [*cells, f"{mean:.2f}×"]
    print_table("Speed", [*results, "geometric mean, small"], rows)


def print_speedup_ranges(results):
    rows = {
        f"{name} against {baseline}": [
            format_speedup_range(result[name]["rounds"], result[baseline]["rounds"])
            for result in results.values()
        ]
        for name, baseline in [("train_step", "jax.jit"), ("fit", "jax.lax.scan")]
        if all(name in result and baseline in result for result in results.values())
    }
    print_table("From the worst round to the best", results, rows)


def format_speedup_range(times, baseline_times):
    speedups = np.divide(baseline_times, times)
    return f"{min(speedups):.1f} to {max(speedups):.1f}×"


def can_run(implementation, workload):
    if workload in CLASSIFICATION_WORKLOADS:
        return implementation in TINYGRAD_ES_RUNNERS | JAX_RUNNERS
    return implementation != "micrograd" or workload == "book"


def benchmark_steps(workloads, implementations, round_count):
    results = {
        workload: measure_workload(
            workload, [name for name in implementations if can_run(name, workload)], round_count
        )
        for workload in workloads
    }
    print_measurements(results)
    print_speedups(results)
    print_speedup_ranges(results)


def benchmark_jobs(jobs, implementations, round_count):
    excluded_prefixes = ("eager", "train_step", "micro")
    names = [name for name in implementations if not name.startswith(excluded_prefixes)]
    results = {job: measure_workload(job, names, round_count) for job in jobs}
    rows = {
        name: [f"{result[name]['us'] / 1e6:.2f}" for result in results.values()] for name in names
    }
    print_table("Whole job, seconds", results, rows)


def benchmark_scalars(round_count):
    results = measure_workload("scalars", list(SCALAR_RUNNERS), round_count)
    rows = {
        name: [f"{result['us']:.2f}", f"{result['us'] / results['micrograd']['us']:.2f}"]
        for name, result in results.items()
    }
    print_table("Scalars, forward and backward", ["µs an op", "time ÷ micrograd's"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, *JOB_EPOCHS, "scalars"])
    parser.add_argument("--only", nargs="+", default=list(RUNNERS), choices=list(RUNNERS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        return print(json.dumps(measure_implementation(*args.one)))
    sys.stdout.reconfigure(encoding="utf-8")
    if workloads := [name for name in args.workloads if name in WORKLOADS]:
        benchmark_steps(workloads, args.only, args.rounds)
    if jobs := [name for name in args.workloads if name in JOB_EPOCHS]:
        benchmark_jobs(jobs, args.only, args.rounds)
    if "scalars" in args.workloads:
        benchmark_scalars(args.rounds)


if __name__ == "__main__":
    main()
