"""Time everything else that users call, small and large: `python benchmarks/everything.py`."""

import contextlib
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import nn
import tinygrad_es as tg

RNG = np.random.default_rng(0)
NON_OP_NAMES = (
    "Tensor", "define_op", "draw", "elementwise_grad", "grad", "gradcheck", "hessian", "hvp",
    "jacobian", "jvp", "no_grad", "to_program", "value_and_grad", "vjp", "zeros",
)  # fmt: skip
BINARY_OP_NAMES = (
    "add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "matmul", "dot",
    "logaddexp", "arctan2", "mod",
)  # fmt: skip


def measure_seconds(function, repeat_count=3):
    """Return the time of one call: the minimum of several timings, each at least 20 ms long."""
    call_count = max(1, int(0.02 / timeit.timeit(function, number=1)))
    times = timeit.repeat(
        function, "import gc; gc.enable()", number=call_count, repeat=repeat_count
    )
    return min(times) / call_count


def measure_peak_bytes(function):
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def print_row(label, seconds, note=""):
    decimal_places = 0 if seconds > 0.01 else 2 if seconds > 1e-4 else 3
    print(f"| {label} | {seconds * 1000:,.{decimal_places}f} | {note} |", flush=True)


def measure_process_seconds(args, repeat_count=3):
    command = [sys.executable, *args]
    run_process = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    return measure_seconds(run_process, repeat_count)


def write_sheet(path, answers, header=""):
    lines = [f"{key}: {np.round(value, 4).tolist()}\n" for key, value in answers.items()]
    Path(path).write_text(header + "".join(lines))


def benchmark_commands():
    note = f"NumPy alone: {measure_process_seconds(['-c', 'import numpy']) * 1000:.0f}"
    print_row("`import nn`", measure_process_seconds(["-c", "import nn"]), note)
    solution = nn.solve("example").as_dict()
    Path("class").mkdir()
    for index in range(200):  # every other sheet has a wrong value
        wrong_key = list(solution)[index % len(solution)] if index % 2 else None
        sheet = {key: np.multiply(value, 1 + (key == wrong_key)) for key, value in solution.items()}
        write_sheet(f"class/{index}.yaml", sheet)
    variant_solutions = [nn.solve(problem).as_dict() for problem in nn.exam("exam", 30)]
    Path("right").mkdir()
    Path("noise").mkdir()
    for index in range(200):
        sheet, header = variant_solutions[index % 30], f"variant: {index % 30 + 1}\n"
        write_sheet(f"right/{index}.txt", sheet, header)
        random_sheet = {key: RNG.normal(size=np.shape(value)) for key, value in sheet.items()}
        write_sheet(f"noise/{index}.txt", random_sheet, header)
    notes = {
        "class": "200 sheets, half with a wrong value",
        "right": "200 right sheets, 30 variants",
        "noise": "200 sheets of random numbers, 30 variants",
    }
    for command in (
        "demo",
        "compare example",
        "solve example",
        "draw example -o f.png",
        "template",
        "grade example class/1.yaml",
        "grade example class",
        "grade exam right",
        "grade exam noise",
        "exam -n 30 -o exam --force",
    ):
        seconds = measure_process_seconds(["-m", "nn", *command.split()], 2)
        print_row(f"`{command}`", seconds, notes.get(command.split()[-1], ""))


def differentiate_chain(op_count):
    y = w = tg.Tensor(1.0, requires_grad=True)
    for _ in range(op_count):
        y = y * w
    y.backward()
    return y


def benchmark_engine():
    for op_count in (100_000, 1_000_000):
        run_chain = partial(differentiate_chain, op_count)
        seconds, peak_bytes = measure_seconds(run_chain, 1), measure_peak_bytes(run_chain)
        print_row(
            f"A chain of {op_count:,} ops, and backward", seconds, f"{peak_bytes / 1e6:.0f} MB"
        )
    for n in (10, 500):
        x, w = RNG.normal(size=n), RNG.normal(size=(n, n))
        seconds = measure_seconds(lambda x=x, w=w: tg.jacobian(lambda x: tg.tanh(w @ x))(x))
        print_row(f"`jacobian` of tanh(Wx), n = {n}", seconds)
        seconds = measure_seconds(lambda x=x: tg.hessian(tg.logsumexp)(x))
        print_row(f"`hessian` of logsumexp, n = {n}", seconds)
    compute_gradient = tg.grad(lambda x: (tg.tanh(x) * tg.exp(-x * x)).sum())
    for n in (10, 100_000):
        x = RNG.normal(size=n)
        run_program = partial(tg.to_program(compute_gradient, x), x)
        note = f"`tg.grad` itself: {measure_seconds(partial(compute_gradient, x)) * 1000:.3f}"
        timeit.timeit(run_program, number=200_000 // int(n**0.5))  # until it is compiled
        print_row(f"A program for a gradient, n = {n:,}", measure_seconds(run_program), note)
    y = differentiate_chain(10_000)
    seconds = measure_seconds(lambda: tg.draw(y).save("graph.svg"))
    print_row("`tg.draw` of 10,000 ops, as SVG", seconds)


def benchmark_ops():
    """Time each op's forward and backward on a 1,000 × 1,000 matrix, and print the slowest."""
    x = tg.Tensor(RNG.uniform(0.1, 0.9, (1000, 1000)), requires_grad=True)
    rows = RNG.integers(0, 1000, 1000)
    calls = {name: partial(getattr(tg, name), x, x) for name in BINARY_OP_NAMES}
    calls |= {
        "x[rows]": lambda: x[rows],
        "stack": lambda: tg.stack(list(x)),
        "where": lambda: tg.where(x > 0.5, x, 0),
    }
    # These errors mean that the op is not differentiable with `x` as its only argument.
    skipped_errors = (TypeError, ValueError, AttributeError, FloatingPointError)
    for name in tg.__all__:
        if name not in NON_OP_NAMES:
            with contextlib.suppress(*skipped_errors), np.errstate(all="ignore"):
                getattr(tg, name)(x).sum().backward()
                calls.setdefault(name, partial(getattr(tg, name), x))
    seconds = {
        name: measure_seconds(lambda call=call: call().sum().backward())
        for name, call in calls.items()
    }
    for name in sorted(seconds, key=seconds.get, reverse=True)[:6]:
        print_row(f"`{name}` on 1,000 × 1,000, and backward", seconds[name])
    print_row(f"The median of all {len(seconds)} ops", np.median(list(seconds.values())))


def benchmark_networks():
    x, y = RNG.random((60_000, 784), np.float32), RNG.integers(0, 10, 60_000)
    model = nn.MLP([784, 128, 10], seed=0, dtype=np.float32)

    def train_epoch(optimizer_class):
        optimizer = optimizer_class(model.parameters(), 0.001)
        nn.fit(model, x, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=1, batch_size=64)

    for optimizer_class in (nn.SGD, nn.Adam):
        run_epoch = partial(train_epoch, optimizer_class)
        note = f"extra memory: {measure_peak_bytes(run_epoch) / x.nbytes:.0%} of the data"
        label = f"An epoch of 60,000 × 784, cross-entropy, {optimizer_class.__name__}"
        print_row(label, measure_seconds(run_epoch, 1), note)
    small_model = nn.MLP([784, 16, 16, 10], seed=0)
    step = nn.train_step(small_model, nn.cross_entropy, nn.Adam(small_model.parameters()))
    run_step = partial(step, x[:8], y[:8])
    run_step()
    start_time = time.perf_counter()
    run_step()
    print_row("The step that traces, 784-16-16-10", time.perf_counter() - start_time)
    times = timeit.repeat(run_step, number=1, repeat=20_000)
    note = f"after {sum(times[: np.argmax(times)]):.2f} s of steps"
    print_row("The step that turns it native", max(times), note)
    for width, batch_size in ((4, 8), (64, 32)):
        deep_model = nn.MLP([width] * 51, "gelu", seed=0)
        batch = RNG.normal(size=(batch_size, width))
        seconds = measure_seconds(partial(nn.compare, deep_model, batch, batch, "mse"), 1)
        print_row(f"`compare` on 50 GELU layers of {width}, batch {batch_size}", seconds)
    problem_args = model, x[:64], y[:64], "cross_entropy"
    seconds = measure_seconds(lambda: nn.compare(*problem_args))
    print_row("`compare` on 784-128-10, batch 64", seconds)
    seconds = measure_seconds(lambda: nn.draw(*problem_args).save("network.svg"))
    print_row("`nn.draw` of the same, as SVG", seconds)
    seconds = measure_seconds(lambda: (nn.save(model, "m"), nn.load("m")))
    print_row("`save` and `load` of the same", seconds)


SECTIONS = {
    "commands": benchmark_commands,
    "engine": benchmark_engine,
    "ops": benchmark_ops,
    "networks": benchmark_networks,
}

if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    print("| Call | ms | |\n|---|--:|---|")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name, run_section in SECTIONS.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                run_section()
