"""Threads that share a leaf."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_es as tg

SIZE = 20_000  # large enough for NumPy to release the GIL


@pytest.fixture(autouse=True)
def short_switch_interval():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def run_concurrently(*functions, call_count=300):
    barrier = threading.Barrier(len(functions))

    def repeat_calls(function):
        barrier.wait(10)
        for _ in range(call_count):
            function()

    with ThreadPoolExecutor(len(functions)) as pool:
        list(pool.map(repeat_calls, functions))


@pytest.mark.parametrize("index", [..., slice(100), [0, 5]], ids=["all", "slice", "array"])
def test_concurrent_backward_calls_and_reads_accumulate_exactly(index):
    w = tg.Tensor(np.ones(SIZE), requires_grad=True)
    run_concurrently(*[lambda: w[index].sum().backward()] * 4, lambda: w.grad)
    expected = np.zeros(SIZE)
    expected[index] = 1200
    assert_array_equal(w.grad, expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_failing_backward_calls_add_nothing():
    w, zero = tg.Tensor(np.ones(SIZE), requires_grad=True), tg.Tensor(0.0, requires_grad=True)

    def fail_backward():
        with suppress(FloatingPointError):
            (w.sum() + zero.sqrt()).backward()

    run_concurrently(fail_backward, *[lambda: (w * 1).sum().backward()] * 3, call_count=100)
    assert (w.grad == 300).all() and zero.grad is None


def test_concurrent_updates_and_reads_lose_no_update():
    w = tg.Tensor(np.zeros(SIZE), requires_grad=True)
    view = w[1:]

    @tg.no_grad()
    def increment_leaf(w=w):
        w += 1

    run_concurrently(
        increment_leaf, increment_leaf, lambda: w.data, lambda: w * 1, lambda: view * 1
    )
    assert (w.data == 600).all() and (view.data == 600).all()


def test_concurrent_first_reads_of_data_return_one_array():
    leaves = [tg.Tensor(np.zeros(SIZE)) for _ in range(200)]

    def write_element(index):
        for w in leaves:
            w.data[index] = 1

    run_concurrently(
        *[lambda index=index: write_element(index) for index in range(4)], call_count=1
    )
    assert [w.data.sum() for w in leaves] == [4] * 200
