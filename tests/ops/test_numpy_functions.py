"""NumPy's functions on tensors: unsupported options, invalid arguments and argument forms."""

import collections

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_es as tg

M = np.arange(1.0, 7).reshape(2, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.cumsum(x, dtype=np.float32),
        lambda x: np.take(x, 0, out=np.zeros(())),
        lambda x: np.hstack([x, x], dtype=np.float32),
        lambda x: np.einsum("ij->i", x, order="F"),
        lambda x: np.sort(x, order="a"),
        lambda x: np.pad(x, 1, "mean"),
        lambda x: np.pad(x, 1, "reflect", reflect_type="odd"),
        lambda x: np.nan_to_num(x, copy=False),
        lambda x: np.hypot(x, x, where=False),
        lambda x: np.fft.fft(x),
        lambda x: np.linalg.eigvals(x @ x.T),
        lambda x: np.kron(x, 1j),
    ],
)
def test_unsupported_call_raises_type_error(call):
    with pytest.raises(TypeError):
        call(tg.Tensor(M, requires_grad=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.split(x, 2, axis=1),
        lambda x: np.vsplit(x[0], 3),
        lambda x: np.einsum("ii", x),
        lambda x: np.einsum("ij,ij", x, x.T),
        lambda x: np.einsum("...j->j", x),
        lambda x: np.einsum("ij->ii", x),
        lambda x: np.tensordot(x, x.T, ([0, 1], [0, 1])),
        lambda x: np.tensordot(x, x, ([0, 1], [0])),
        lambda x: np.pad(x, -1),
        lambda x: np.tile(x, -1),
        lambda x: np.repeat(x, -1),
        lambda x: np.take(x, 6),
        lambda x: np.linalg.cholesky(-x @ x.T),
        lambda x: np.linalg.inv(x.T @ x * 0),
    ],
)
def test_invalid_call_raises_same_error_as_numpy(call):
    with pytest.raises((ValueError, IndexError)) as numpy_error:
        call(M)
    with pytest.raises(numpy_error.type):
        call(tg.Tensor(M, requires_grad=True))


def test_ops_accept_numpy_keywords_and_lists():
    x = tg.Tensor(M)
    assert (np.flip(m=x, axis=0) == M[::-1]).all() and np.tile(A=x, reps=2).shape == (2, 6)
    assert [part.data.tolist() for part in tg.split([1, 2], 2)] == [[1], [2]]
    assert tg.sort([3, 1]).data.tolist() == [1, 3] and tg.kron([1, 2], x).shape == (2, 6)


def assign_tensor_list(x):
    output = np.eye(2, like=x)
    output[0] = [x[0, 1], 1.0]
    return output


@pytest.mark.parametrize(
    "function",
    [
        assign_tensor_list,
        lambda x: np.concatenate([[x[0, 0]], x[1]]),
        lambda x: np.append(x, [x[0, 0], 2]),
        lambda x: x[:, :2] @ [[x[0, 0], 0], [1, x[1, 1]]],
        lambda x: np.einsum("ij,kj,kj->i", x, M > 1, np.uint8(M * 40)),
        lambda x: np.einsum("j,k,k", x[0], np.uint8([200, 200]), np.uint8([2, 2])).sum() / 800,
        lambda x: np.arctan2(x, np.uint8([200, 100, 16])),
        lambda x: np.nan_to_num(x + np.where(M > 4, np.nan, 0), nan=x.mean()),
        lambda x: np.nan_to_num(x + np.where(M > 4, np.inf, 0), posinf=M),
        lambda x: np.take(x, x > 2.5) * np.diff(x > 2.5, prepend=True) * ~np.triu(x > 2.5),
        lambda x: divmod(7.3, x)[1] + np.real(x),
        lambda x: np.pad(x, 1, "reflect", reflect_type="even"),
        lambda x: np.diag(x[0], np.uint8(1)),
        lambda x: np.cumsum(x.sum(), 0) * np.repeat(x.sum(), 2, 0),
        lambda x: np.cumsum(np.exp(x, dtype=None), dtype=None, out=None),
    ],
)
def test_numpy_idioms_match_array_results(function):
    x = M * 0.9
    assert_allclose(function(tg.Tensor(x, requires_grad=True)).data, function(x), strict=True)
    assert_allclose(tg.to_program(function, x)(x[::-1]), function(x[::-1]), strict=True)
    assert tg.gradcheck(function, x)


def test_ops_and_grad_accept_alternative_argument_types():
    assert tg.pad(M, {-1: (1, 0)}).data.tolist() == [[0, 1, 2, 3], [0, 4, 5, 6]]
    Point = collections.namedtuple("Point", "x y")
    assert tg.grad(lambda p: p.x * p.y)(Point(2.0, 3.0)) == Point(3, 2)
    assert tg.grad(lambda x, y: x * y, [0, 1])(2.0, 3.0) == (3, 2)
    assert tg.grad(lambda x: np.float_power(x, 6) / 1e50)(np.float32(1e10)) == pytest.approx(6)
    with pytest.raises(TypeError, match=r"np\.zeros"):
        tg.zeros(3, int)
