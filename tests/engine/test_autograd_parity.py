"""Random programs, with HIPS autograd as the oracle."""

import autograd
import autograd.numpy as anp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_es as tg

# Each maps two 3 × 3 matrices to a third, using `np` as its NumPy module.
OPERATIONS = [
    lambda np, a, b: a + b,
    lambda np, a, b: a * b[0],
    lambda np, a, b: a / (1 + b * b),
    lambda np, a, b: np.tanh(a @ b.T),
    lambda np, a, b: np.sin(a) - np.mean(b, axis=1, keepdims=True),
    lambda np, a, b: np.log1p(np.square(a)) * np.cos(np.sum(b)),
    lambda np, a, b: np.sqrt(2 + np.sin(a)) ** np.tanh(b),
    lambda np, a, b: np.where(a > 0.1234, a, b * 0.5),
    lambda np, a, b: a[[0, 0, 2]] - b[::-1],
    lambda np, a, b: np.concatenate([a[:1], b[1:]]),
    lambda np, a, b: np.tanh(np.outer(a[0], np.dot(b, a[1]))),
    lambda np, a, b: np.exp(-np.var(a, axis=0)) + np.reshape(b, (9,))[3:6] * a,
    lambda np, a, b: np.mean(np.stack([a, np.swapaxes(b, 0, 1)]), axis=0),
]


PROGRAMS = st.lists(
    st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 99), st.integers(0, 99)),
    min_size=1,
    max_size=8,
)


SEEDS = st.integers(0, 2**32)


def run_program(module, program, x):
    values = [x[0], x[1]]
    for operation, first_index, second_index in program:
        values.append(
            operation(module, values[first_index % len(values)], values[second_index % len(values)])
        )
    return module.sum(module.sin(sum(values)))


@given(PROGRAMS, SEEDS)
def test_first_and_second_order_and_generated_code_match_autograd(program, seed):
    x, direction = np.random.default_rng(seed).uniform(-1, 1, (2, 2, 3, 3))
    actual_gradient, expected_gradient = (
        tg.grad(lambda x: run_program(np, program, x)),
        autograd.grad(lambda x: run_program(anp, program, x)),
    )
    assert_allclose(actual_gradient(x), expected_gradient(x), atol=1e-10)
    assert_allclose(tg.to_program(actual_gradient, direction)(x), expected_gradient(x), atol=1e-10)
    assert_allclose(
        tg.grad(lambda x: np.sum(actual_gradient(x) * direction))(x),
        autograd.grad(lambda x: anp.sum(expected_gradient(x) * direction))(x),
        atol=1e-8,
    )


@settings(max_examples=300)
@given(SEEDS)
def test_backward_is_unaffected_by_mutations_after_forward(seed):
    rng = np.random.default_rng(seed)
    source, batch, mask, index = (
        rng.normal(size=4),
        rng.normal(size=4),
        rng.random(4) > 0.5,
        rng.integers(0, 4, 4),
    )
    w, constant = tg.Tensor(source, requires_grad=True), tg.Tensor(batch)
    value, views, terms, expected = source.copy(), [source, batch], [], 0

    def compute_term(np, w, constant_value, batch, mask, index):
        return np.sum(
            np.sin(w[index] * batch) * np.where(mask, w * w, constant_value) * np.reshape(w, (1, 4))
        )

    for action in [0, *rng.integers(0, 9, 12), 0, *rng.integers(1, 9, 4)]:
        if action == 0:
            terms.append(compute_term(np, w, constant, batch, mask, index))
            with tg.no_grad():  # read without `.data`, which would take a private copy
                value, constant_value = np.array(w), np.array(constant)
            expected += autograd.grad(compute_term, 1)(
                anp, value, constant_value, batch.copy(), mask.copy(), index.copy()
            )
        elif action == 1:
            views += [w.data[::-1], constant.data]
        elif action == 2:
            np.add.at(views[rng.integers(len(views))], [0, 1], 1)
        elif action == 3:
            mask[:], index[:] = ~mask, rng.integers(0, 4, 4)
        elif action == 4:
            w.data *= 0.5
        elif action == 5:
            w.data = source
        elif action == 6:
            constant += 1
        else:
            with tg.no_grad():
                w -= 0.1
                w[action - 7] = 1
    sum(terms).backward()
    assert_allclose(w.grad, expected, atol=1e-11)
