"""Native training against the eager engine, on networks of any shape."""

import _thread
import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import nn
from nn.layers import ACTIVATIONS
from nn.losses import LOSSES
from nn.training.program import StepProgram
from tinygrad_es.codegen import cost_model

pytestmark = pytest.mark.usefixtures("fast_extra")
OPTIMIZER_FACTORIES = [
    lambda parameters: nn.SGD(parameters, 0.002),
    lambda parameters: nn.SGD(parameters, 0.001, momentum=0.9, weight_decay=0.1),
    lambda parameters: nn.Adam(
        parameters, 0.01, eps=1e-3
    ),  # a tiny eps would magnify the rounding of a 0
    lambda parameters: nn.Adam(parameters, 0.01, (0.5, 0.9), 1e-3, weight_decay=0.1),
]
SIZE_STRATEGY = st.one_of(st.just(1), st.integers(1, 9), st.integers(1, 40))


class EagerWrapper(nn.Module):
    """A custom forward, which is not compiled by default."""

    def __init__(self, inner):
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


def build_network(widths, activations, loss, dtype, dropout):
    layers = []
    for seed, (shape, activation) in enumerate(
        zip(itertools.pairwise(widths), activations, strict=False)
    ):
        layers += [nn.Linear(*shape, seed != 1, seed=seed, dtype=dtype), ACTIVATIONS[activation]()]
        layers += [nn.Dropout(dropout, seed=seed)] if dropout else []
    output_layer = nn.Linear(*widths[-2:], seed=9, dtype=dtype)
    return nn.Sequential(*layers, output_layer, *([nn.Sigmoid()] if loss is nn.bce else []))


@pytest.fixture(scope="module")
def native_programs(fast_extra):
    """Every program that has been compiled natively."""
    programs, original = [], StepProgram.compile_native
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            StepProgram, "compile_native", lambda *args: programs.append(args[0]) or original(*args)
        )
        yield programs


@settings(max_examples=40)
@given(st.data())
def test_native_training_matches_eager_training(vector_bytes, native_programs, data):
    def draw_choice(options):
        return data.draw(st.sampled_from(list(options)))

    loss, make_optimizer = LOSSES[draw_choice(LOSSES)], draw_choice(OPTIMIZER_FACTORIES)
    dtype, dropout = draw_choice([np.float64, np.float32]), draw_choice([0, 0.3])
    activations = data.draw(st.lists(st.sampled_from(list(ACTIVATIONS)), max_size=2))
    row_count, *widths = (data.draw(SIZE_STRATEGY) for _ in range(len(activations) + 3))
    widths[-1] += loss is nn.cross_entropy
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(row_count, widths[0])), rng.integers(2, size=(row_count, widths[-1]))
    if loss is nn.cross_entropy:
        y = draw_choice(
            [rng.integers(widths[-1], size=row_count), rng.dirichlet([1] * widths[-1], row_count)]
        )
    options = {
        "loss": loss,
        "epochs": 7,
        "batch_size": draw_choice([None, 1 + row_count // 3]),
        "seed": 0,
    }

    native_programs.clear()
    results = []
    for wrap in (lambda model: model, EagerWrapper):
        model = build_network(widths, activations, loss, dtype, dropout)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cost_model, "MAX_COMPILE_SECONDS", 0)
            optimizer = make_optimizer(model.parameters())
            history = nn.fit(wrap(model), x, y, optimizer=optimizer, **options)
        arrays = [
            array for parameter in model.parameters() for array in (parameter.data, parameter.grad)
        ]
        results.append([history.loss, history.accuracy, *arrays])
    assert native_programs and all(
        program.native_step.can_loop for program in native_programs
    )  # no instruction falls back to NumPy
    for actual, expected in zip(*results, strict=True):
        tolerance = 2e3 * np.finfo(dtype).eps
        assert_allclose(actual, expected, tolerance, tolerance, strict=True)


def train_xor(epochs, **options):
    model = nn.MLP([2, 4, 1], ["tanh", "sigmoid"], seed=0)
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    optimizer = nn.Adam(model.parameters(), 0.01)
    history = nn.fit(model, x, y, loss=nn.mse, optimizer=optimizer, epochs=epochs, **options)
    return model.state_dict(), history.loss


def test_short_run_stays_in_numpy_and_long_run_is_bitwise_reproducible(native_programs):
    native_programs.clear()
    train_xor(500)
    assert not native_programs
    assert_equal(train_xor(30_000), train_xor(30_000))
    assert len(native_programs) == 2


def test_result_is_independent_of_thread_count(monkeypatch, native_programs):
    from tinygrad_es.codegen.native import thread_limits

    monkeypatch.setattr(cost_model, "MAX_COMPILE_SECONDS", 0)
    x, results = np.random.default_rng(0).normal(size=(100, 300)), []
    for worker_count in (0, 3):
        monkeypatch.setattr(
            thread_limits, "get_thread_limit", lambda worker_count=worker_count: 1 + worker_count
        )
        model = nn.MLP([300, 200, 300], seed=0)
        nn.fit(model, x, x, loss=nn.mse, optimizer=nn.Adam(model.parameters()), epochs=30)
        results.append(model.state_dict())
    assert_equal(*results)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_divergence_in_native_loop_stops_at_same_step_as_eager(
    batch_size, monkeypatch, native_programs
):
    monkeypatch.setattr(cost_model, "MAX_COMPILE_SECONDS", 0)
    native_programs.clear()
    x, outcomes = np.ones((8, 1)), []
    for wrap in (lambda model: model, EagerWrapper):
        model = nn.Sequential(nn.Dropout(0.1, seed=0), nn.Linear(1, 1, seed=0))
        options = {"optimizer": nn.SGD(model.parameters(), 1.5), "batch_size": batch_size}
        with pytest.raises(FloatingPointError, match="diverged in epoch") as error:
            nn.fit(wrap(model), x, 3 * x, loss=nn.mse, epochs=1000, **options)
        outcomes.append((str(error.value), model[1].weight.item(), model[0].rng.random()))
    assert native_programs and outcomes[0][0] == outcomes[1][0]
    assert_allclose(outcomes[0][1:], outcomes[1][1:], 1e-9)


def test_training_continues_in_thread_after_main_thread_exits():
    script = """
import threading, nn, numpy as np
from tinygrad_es.codegen import cost_model
cost_model.MAX_COMPILE_SECONDS = 0
def train():
    threading.main_thread().join()
    m, x = nn.MLP([200, 200]), np.ones((200, 200))
    print(nn.fit(m, x, x, loss=nn.mse, optimizer=nn.Adam(m.parameters()), epochs=9))
threading.Thread(target=train).start()"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout[:16], process.stderr) == ("History(9 epochs", "")


def test_keyboard_interrupt_stops_native_loop(monkeypatch, native_programs):
    from tinygrad_es.codegen.native.training_step import NativeTrainingStep

    loop_lengths, original = [], NativeTrainingStep.run_steps

    def run_steps(self, data, step_count):
        loop_lengths.append(step_count)
        if len(loop_lengths) == 2:
            threading.Thread(target=_thread.interrupt_main).start()
        return original(self, data, step_count)

    monkeypatch.setattr(NativeTrainingStep, "run_steps", run_steps)
    with pytest.raises(KeyboardInterrupt):
        train_xor(10**15)
    assert 10 < max(loop_lengths) < 20_000  # steps of about a microsecond each


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda x, y, indices: (x, y, indices + 3),
        lambda x, y, indices: (x, y, indices - 1),
        lambda x, y, indices: (x, y, indices[:, :1]),
        lambda x, y, indices: (x, y[:2], indices),
        lambda x, y, indices: (x.astype(np.float32), y, indices),
        lambda x, y, indices: (x[::-1], y, indices),
        lambda x, y, indices: (x[:, :2].copy(), y, indices),
    ],
)
def test_native_loop_rejects_mismatched_data_and_indices(corrupt, monkeypatch, native_programs):
    monkeypatch.setattr(cost_model, "MAX_COMPILE_SECONDS", 0)
    model, x, y, indices = nn.Linear(3, 1), np.ones((4, 3)), np.ones((4, 1)), np.array([[0, 3]])
    nn.fit(model, x, y, loss=nn.mse, optimizer=nn.SGD(model.parameters(), 0.1), batch_size=2)
    native_step = native_programs[-1].native_step
    assert len(native_step.run_steps([x, y], indices)) == 1
    *data, indices = corrupt(x, y, indices)
    with pytest.raises(ValueError, match="not batches of this data"):
        native_step.run_steps(data, indices)


LLVM_FAULTS = {
    "it cannot load": "sys.modules['llvmlite.binding'] = None",
    "no executable memory": """
import llvmlite.binding as llvm
def deny_execution():
    raise OSError(13, "cannot allocate executable memory")
llvm.check_jit_execution = deny_execution
llvm.parse_assembly = lambda text: os._exit(9)""",
}


@pytest.mark.parametrize("fault", LLVM_FAULTS.values(), ids=LLVM_FAULTS)
def test_training_falls_back_to_numpy_if_llvm_cannot_run(fault):
    script = f"""
import os, sys, nn, numpy as np, tinygrad_es as tg
from tinygrad_es.codegen import cost_model
cost_model.MAX_COMPILE_SECONDS = 0
{fault}
m = nn.MLP([1, 1])
nn.fit(m, [1, 2], [2, 4], loss=nn.mse, optimizer=nn.SGD(m.parameters(), 0.2), epochs=900)
print(round(m[0].weight.item(), 6), tg.to_program(np.exp, 0.0)(0.0))"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("2.0 1.0\n", "")


def test_thread_count_respects_numpy_thread_limit(monkeypatch):
    from threadpoolctl import threadpool_limits

    from tinygrad_es.codegen.native import thread_limits

    monkeypatch.setattr(cost_model, "MAX_COMPILE_SECONDS", 0)
    monkeypatch.setattr(thread_limits, "_get_static_limit", lambda: 8)
    model, x = nn.MLP([200, 200]), np.ones((200, 200))
    step = nn.train_step(model, nn.mse, nn.SGD(model.parameters(), 0))
    for _ in range(4):
        step(x, x)
    for limit in (3, 1):
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join(0.1)
        started, original = [], threading.Thread.start
        with threadpool_limits(limit), pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                threading.Thread,
                "start",
                lambda thread, results=started, start_thread=original: results.append(
                    start_thread(thread)
                ),
            )
            step(x, x)
        assert len(started) == limit - 1
