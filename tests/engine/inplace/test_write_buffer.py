"""Large tensors: the memory that the shortcuts save, and that they change no result."""

import contextlib
import gc
import random
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_es as tg
from tinygrad_es.engine import shortcuts


def fill_rows(rate, row_count):
    history = tg.zeros((row_count, 20))
    history[0] = 1
    for step in range(1, row_count):
        history[step] = history[step - 1]
        history[step] *= rate
    return history.mean(1)[-1]


def make_view_filler(make_view):
    def fill_view(rate, row_count):
        history = make_view(row_count)
        history[0] = 1
        for step in range(1, row_count):
            history[step] = history[step - 1] * rate
        return history[-1].mean()

    return fill_view


def fill_two_series(rate, row_count):
    first, second = tg.zeros((2, row_count))
    first[0] = second[0] = 1
    for step in range(1, row_count):
        first[step], second[step] = second[step - 1] * rate, first[step - 1] * rate
    return (first[-1] + second[-1]) / 2


def fill_through_new_views(rate, row_count):
    history = tg.zeros((4, row_count))
    history.T[0] = 1
    for step in range(1, row_count):
        history.T[step] = history[:, step - 1] * rate
        history[0][step] = history.reshape(2, 2, row_count)[1, 1, step]
    return history[0, -1]


def fill_from_sliding_window(rate, row_count):
    history = tg.zeros((row_count + 40, 4))
    history[:41] = 1
    for step in range(41, row_count + 40):
        history[step] = history[step - 40 : step][::-1].T @ np.eye(40)[0] * rate
    return history[-1, 0]


def fill_with_take(rate, row_count):
    history = tg.zeros((row_count, 4))
    history[0] = 1
    for step in range(1, row_count):
        history[step] = np.take(history, step - 1, axis=0) * rate
    return history[-1, 0]


def fill_while_reading_data(rate, row_count):
    history = tg.zeros((row_count, 4))
    history[0] = 1
    for step in range(1, row_count):
        history[step] = history[step - 1] * rate if history.data[step - 1, 0] > 0 else 0
    return history[-1, 0]


def make_constant_filler(make_tensor):
    def fill_with_constants(rate, row_count):
        history, total = make_tensor(row_count).T, 0
        for step in range(1, row_count):
            history[step] = 1
            total = total + (history[step] * rate).mean()
        return total

    return fill_with_constants


FILL_FUNCTIONS = {
    "rows": fill_rows,
    "two series": fill_two_series,
    "transpose": make_view_filler(lambda row_count: tg.zeros((4, row_count)).T),
    "reshape": make_view_filler(lambda row_count: tg.zeros(4 * row_count).reshape(row_count, 2, 2)),
    "slice of a flip": make_view_filler(lambda row_count: tg.zeros((row_count, 8))[::-1][:, ::2]),
    "new views": fill_through_new_views,
    "np.take": fill_with_take,
    "window": fill_from_sliding_window,
    "reading .data": fill_while_reading_data,
    "constants in a leaf": make_constant_filler(lambda row_count: tg.zeros((4, row_count))),
    "constants in a result": make_constant_filler(lambda row_count: tg.zeros((4, row_count)) * 1),
}


def measure_peak_memory(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.cost
@pytest.mark.parametrize("fill_tensor", FILL_FUNCTIONS.values(), ids=FILL_FUNCTIONS)
def test_fill_memory_is_linear_in_row_count(fill_tensor):
    (_, small_peak), (derivative, large_peak) = (
        measure_peak_memory(lambda row_count=row_count: tg.grad(fill_tensor)(1.0, row_count))
        for row_count in (600, 1500)
    )
    assert derivative == pytest.approx(1499)  # for n rows: of rate^(n − 1), or of (n − 1)·rate
    assert large_peak < 3 * small_peak  # for 2.5 times the rows; a copy per write needs 6 times


@pytest.mark.cost
def test_traced_fill_memory_is_linear_in_row_count():
    fill_tensor = FILL_FUNCTIONS["transpose"]
    (_, small_peak), (program, large_peak) = (
        measure_peak_memory(
            lambda row_count=row_count: tg.to_program(
                tg.grad(lambda x: fill_tensor(x, row_count)), 0.5
            )
        )
        for row_count in (280, 560)
    )
    assert program(1.0) == 559 and large_peak < 2.4 * small_peak


@pytest.mark.cost
def test_ring_buffer_of_constants_uses_bounded_memory():
    def fill_ring_buffer(write_count):
        ring_buffer = tg.zeros((100, 100)) * 1
        for step in range(write_count):
            ring_buffer[step % 100] = step

    assert (
        measure_peak_memory(lambda: fill_ring_buffer(2000))[1]
        < 1.5 * measure_peak_memory(lambda: fill_ring_buffer(200))[1]
    )


def test_filled_tensor_accumulates_gradient_of_all_uses():
    w, unread_leaf = tg.Tensor(2.0, requires_grad=True), tg.Tensor(5.0, requires_grad=True)
    h = tg.zeros((100, 20))
    for row in range(100):
        h[row] = unread_leaf if row == 50 else w * row
    early_sum = h[3].sum()
    h[99] = w
    (3 * h[7, 0] + h[:10].sum() + early_sum).backward()
    expected = np.zeros((100, 20))
    expected[:10], expected[7, 0] = 1, 4
    assert_array_equal(h.grad, expected)
    assert (w.grad, unread_leaf.grad) == (21 + 45 * 20 + 60, 0)


def test_retained_row_view_gets_gradient_after_later_writes():
    h, row_views = tg.zeros((40, 50)), []
    h[0] = tg.Tensor(1.0, requires_grad=True)
    for step in range(39):
        row_views.append(h[step])
        h[step + 1] = row_views[-1][::-1] * 2
    h[-1].sum().backward()
    assert [row.grad[0] for row in row_views] == [2 ** (39 - step) for step in range(39)]


def test_written_leaf_keeps_its_value_at_write_time():
    w, h = tg.Tensor([1.0, 2.0], requires_grad=True), tg.zeros((1000, 2))
    for row in range(20):
        h[row] = w
    with tg.no_grad():
        w *= 10
    (h[15] ** 2).sum().backward()
    assert_allclose(w.grad, [2, 4])


def test_stale_view_gets_gradient_from_large_nested_view():
    w, h = tg.Tensor(1.0, requires_grad=True), tg.zeros((100, 20))
    for row in range(20):
        h[row] = w
    outer_view = h[1:]
    loss = outer_view[1:][0].sum()
    for row in range(20, 30):
        h[row] = h.T[:, row - 1]
    loss.backward()
    assert outer_view.grad[1].tolist() == [1] * 20 and outer_view.grad.sum() == 20


def test_filled_tensor_is_freed_without_the_garbage_collector():
    w, h = tg.Tensor(1.0, requires_grad=True), tg.zeros((100, 20))
    for row in range(20):
        h[row] = w + h[1:][row]
    h[1:][0].sum()
    reference = weakref.ref(h)
    gc.disable()
    try:
        del h
        assert reference() is None
    finally:
        gc.enable()


VIEW_FUNCTIONS = [
    lambda tensor: tensor[1:],
    lambda tensor: tensor[::-1],
    lambda tensor: tensor.T,
    lambda tensor: tensor[None][0],
    lambda tensor: tensor[0] if tensor.ndim > 1 else tensor[:],
    lambda tensor: tensor[..., :2],
]


def run_random_view_program(seed):
    """Create, read, delete and write views of one tensor. Return every value and gradient."""
    rng = random.Random(seed)
    w = tg.Tensor(np.arange(36.0).reshape(6, 6) / 36, requires_grad=True)
    is_leaf = seed % 4 == 0
    tensors, loss = [w if is_leaf else w * 1], w.sum()
    for _ in range(40):
        tensor, action = rng.choice(tensors), rng.randrange(11)
        if action < 3 and len(tensor) > 1:
            tensors.append(rng.choice(VIEW_FUNCTIONS)(tensor))
        elif action < 6:
            loss = loss + (rng.choice(VIEW_FUNCTIONS)(tensor) if action < 5 else tensor).sin().sum()
        elif action == 6 and len(tensors) > 1:
            del tensors[rng.randrange(1, len(tensors))]
        elif action == 7:
            assert tensor.data.shape == tensor.shape
        else:
            with tg.no_grad() if is_leaf else contextlib.nullcontext():
                if action == 8:
                    tensor[-1] *= 0.9
                else:
                    (tensor if action == 9 else tensors[0])[0] = w[1, 1] * rng.random()
    loss.backward()
    return [array for tensor in (w, *tensors) for array in (tensor.grad, tensor.data)]


@pytest.mark.parametrize("small_write_count", [0, 2])
def test_shortcuts_preserve_view_gradients(small_write_count, monkeypatch):
    monkeypatch.setattr(shortcuts, "SMALL_WRITE_COUNT", small_write_count)
    monkeypatch.setattr(shortcuts, "SMALL_WRITE_FRACTION", 0.2)
    for seed in range(150):
        monkeypatch.setattr(shortcuts, "LARGE_TENSOR_SIZE", float("inf"))
        expected_arrays = run_random_view_program(seed)
        monkeypatch.setattr(shortcuts, "LARGE_TENSOR_SIZE", 11)
        for actual, expected in zip(run_random_view_program(seed), expected_arrays, strict=True):
            assert (actual is None) == (expected is None), seed
            if expected is not None:
                assert_allclose(actual, expected, atol=1e-12, err_msg=str(seed))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.cost
def test_row_operations_allocate_no_full_size_array(requires_grad):
    """An op on the whole tensor would allocate an array of about its size."""
    x = tg.Tensor(np.ones((4000, 250)), requires_grad)
    buffer, result = x.data, x * 2
    assert result.data[0, 0] == 2

    def process_rows():
        for row in range(0, 40, 10):
            total = (
                (x[row : row + 10] * 2).sum()
                + x[[row, row + 1]].sum()
                + x[row][3]
                + result.data[row, 0]
            )
            assert total.item() == 5503
            if requires_grad:
                total.backward()
        with tg.no_grad():
            for row in range(5):
                x[row] -= 1

    assert measure_peak_memory(process_rows)[1] < buffer.nbytes / 20
    assert buffer[:, 0].sum() == 3995
    if requires_grad:
        assert x.grad.sum() == 4 * 5501
