"""A program behaves the same before and after native compilation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_es as tg
from tinygrad_es.codegen import cost_model
from tinygrad_es.containers import is_nested, list_leaves

pytestmark = pytest.mark.usefixtures("fast_extra")


def list_leaf_types(result):
    return [type(leaf) for leaf in list_leaves(result, is_nested)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ x,  # a long sum in float32
        lambda x: x[:, None].mean(0),
        lambda x: tg.softmax(x.sum()),
        lambda x: x.sum().argmax(-1),
        lambda x: [np.sqrt(x > 0)] * 2,  # float16
        lambda x: x.astype(np.int32) < 2**40,
        lambda x: tg.grad(lambda a, b: (a * x).sum(), (0, 1))(x[0], x[1]),
    ],
)
def test_native_program_matches_numpy_program(function, monkeypatch):
    x = np.full(300_000, 0.1, np.float32)
    expected = tg.to_program(function, x)(x)
    monkeypatch.setattr(cost_model, "MAX_COMPILE_SECONDS", 0)
    actual = tg.to_program(function, x)(x)
    assert list_leaf_types(actual) == list_leaf_types(expected)
    assert_allclose(np.array(actual, float), np.array(expected, float), 1e-5)


def test_native_program_warns_on_non_finite_result(monkeypatch):
    monkeypatch.setattr(cost_model, "MAX_COMPILE_SECONDS", 0)
    program = tg.to_program(np.log, np.ones(3))
    with pytest.warns(RuntimeWarning, match="invalid value"):
        program(-np.ones(3))
