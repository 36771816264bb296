"""The `.data` of an op's result."""

import pickle

import numpy as np
import pytest
from support.engine import make_leaf

import tinygrad_es as tg


@pytest.mark.parametrize("size", [10, 2000])
def test_result_data_is_current_after_each_write(size):
    h = tg.Tensor(np.zeros(size), requires_grad=True) + 0
    view = h[1:]
    for step in range(1, 20):
        h[step % 9 + 1] = step
        assert h.data.max() == view.data.max() == step
    h += 1
    assert h.data.max() == view.data.max() == 20


def test_result_data_behaves_as_ndarray_except_for_writes():
    data = (make_leaf([1.0, 2.0]) * 2).data
    assert repr(data) == "array([2., 4.])" and type(data.sum()) is np.float64
    assert type(data + 1) is type(pickle.loads(pickle.dumps(data))) is np.ndarray
    writable_copy = data.copy()
    writable_copy[0] *= 3
    assert writable_copy.tolist() == [6, 4]
