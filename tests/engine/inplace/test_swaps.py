"""Swaps of views are errors, and every other assignment matches NumPy."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.engine import make_leaf

import tinygrad_es as tg

ERROR_PATTERN = r"overwritten.*\.copy\(\).*t\[\[i, j\]\] = t\[\[j, i\]\]"


def make_filled_tensor(array):
    tensor = tg.zeros(array.shape)
    for index, row in enumerate(tg.Tensor(array, requires_grad=True)):
        tensor[index] = row
    return tensor


TENSOR_FACTORIES = {
    "leaf": tg.Tensor,
    "result": lambda array: tg.Tensor(array, requires_grad=True) * 1,
    "view": lambda array: tg.Tensor(array.T).T,
    "filled": make_filled_tensor,
}


@pytest.fixture(params=[(name, size) for name in TENSOR_FACTORIES for size in (4, 40)], ids=str)
def namespaces(request):
    """The variables `t` and `u`, as tensors and as NumPy arrays."""
    name, size = request.param
    array = np.arange(1.0 * size * size).reshape(size, size)
    arrays = {"t": array, "u": -array}
    return {key: TENSOR_FACTORIES[name](value) for key, value in arrays.items()}, arrays


def assert_same_values(tensors, arrays, source):
    for key in "tu":
        assert_array_equal(tensors[key].data, arrays[key], err_msg=source)


@pytest.mark.parametrize(
    ("completed_source", "rejected_source"),
    [
        ("", "t[0], t[1] = t[1], t[0]"),
        ("", "t[0, :], t[1, :] = t[1, :], t[0, :]"),
        ("", "t[:, 0], t[:, -1] = t[:, -1], t[:, 0]"),
        ("", "t[:2], t[-2:] = t[-2:], t[:2]"),
        ("", "t.T[0], t.T[1] = t.T[1], t.T[0]"),
        ("", "t[0][:], t[::-1][0] = t[-1], t[0]"),
        ("", "t[0], t[1], t[2] = t[1], t[2], t[0]"),
        ("", "t[0], t[1], t[2] = t[2], t[0], t[1]"),
        ("", "t[0], u[0] = u[0], t[0]"),
        ("", "t[[0, 1]], t[2:4] = t[2:4], t[:2]"),
        ("old = t[0]; t[0] = t[1]", "t[1] = old"),
        ("old = t[0]; t[0] = t[1]", "t[0] = old"),
        ("old = t[0]; old.sum(); t[0] = t[1].copy()", "t[1] = old"),
        ("old = t[:, -1]; t.T[-1] = t.T[0]", "t[:, 0] = old"),
        ("old = t[0]; t[0] = t[1]; t[1] = t[2]", "t[2] = old"),
        ("old = t[0]; t[0] = u[0]", "u[0] = old"),
        ("old = t[-1]; t[1:] = t[:-1]", "t[0] = old"),
        ("rows = list(t); t[0] = rows[1]", "t[1] = rows[0]"),
    ],
)
def test_swap_is_rejected_and_completed_writes_remain(
    namespaces, completed_source, rejected_source
):
    for namespace in namespaces:
        exec(completed_source, namespace)
    with pytest.raises(ValueError, match=ERROR_PATTERN):
        exec(rejected_source, namespaces[0])
    assert_same_values(*namespaces, rejected_source)


def test_non_swap_assignments_match_numpy(namespaces):
    for source in [
        "old = t[0]; t[0] = t[1]; t[2] += old",
        "t[0] = t[3]; t[3] = t[0]",
        "old = t[0]; t[0] += t[1]; t[2] = old",
        "t[0][:] = t[1]; t.T[0] = t.T[1]",
        "row = t[0]; row[:] = t[2]; t[1] = row",
        "row = t[0]; t[0] = t[1] * 2; t[1] = row",
        "row = t[3]; t[0] = t[1]; t[1] = row",
        "row = t[0]; t[0] = t[2]; u[1] = row",
        "t[1:] = t[:-1]; t[1], t[1] = t[1], t[1]",
        "t[0], t[1] = t[1], t[2]; t[[0, 3]] = t[[3, 0]]",
        "old = u[0].copy(); u[0] = u[1]; u[1] = old",
        "u[0, 0], u[1, 1] = u[1, 1], u[0, 0]",
        "first, second = u[:2]; u[1] = first",
        "first, second = u[2], u[3]; second.sum(); u[3] = first",
        "a, b = t[1], t[2]\nfor i in range(3): t[0] = a; t[1] = b; t[2] = i",
    ]:
        for namespace in namespaces:
            exec(source, namespace)
        assert_same_values(*namespaces, source)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("row_count", [4, 2000])
@pytest.mark.parametrize(
    "make_tensor", [tg.Tensor, lambda x: make_leaf(x) * 1, lambda x: tg.Tensor(x.T).T]
)
@pytest.mark.parametrize("rng_type", [np.random.default_rng, np.random.RandomState, random.Random])
def test_shuffle_is_rejected_without_losing_rows(rng_type, make_tensor, row_count):
    array = np.arange(2.0 * row_count).reshape(row_count, 2)
    tensor = make_tensor(array)
    with pytest.raises(ValueError, match=r"rng\.permutation"):
        rng_type(3).shuffle(tensor)
    assert_array_equal(tensor.data, array)


def test_sequential_row_copies_are_not_rejected_as_swap():
    tensor = tg.Tensor([[1, 2], [3, 4]])
    tensor[0] = tensor[1]
    tensor[1] = tensor[0]
    assert tensor.data.tolist() == [[3, 4], [3, 4]]
