"""Random programs with aliases, helpers, views and in-place operators, against plain NumPy."""

import operator
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.engine import enable_shortcuts

import tinygrad_es as tg
from tinygrad_es.engine import shortcuts

IN_PLACE_OPERATORS = [operator.iadd, operator.isub, operator.imul]


NON_VIEW_FUNCTIONS = [
    lambda a, b: np.tanh(a) * np.sum(b) / 4,
    lambda a, b: np.sin(a.sum()),
    lambda a, b: a.copy(),
    lambda a, b: np.copy(a),
    lambda a, b: +a,
    lambda a, b: a.flatten(),
    lambda a, b: np.concatenate([a], axis=None),
    lambda a, b: np.prod(np.tanh(a)[None], axis=0),
    lambda a, b: a[[0, 0]] if a.ndim else a * 2,
    lambda a, b: np.where(a > 0.123, a, 0.5),
    lambda a, b: np.roll(a, 1),
    lambda a, b: np.tile(a, 1),
    lambda a, b: np.take(a, 0, 0) if a.ndim else a,
    lambda a, b: np.cumsum(a) / 4,
    lambda a, b: a,  # an alias
]


VIEW_FUNCTIONS = [
    lambda a, b: a.T,
    lambda a, b: a[::-1] if a.ndim else a[None],
    lambda a, b: a[0] if a.ndim else a[...],
    lambda a, b: a[..., ::2] if a.ndim else a,
    lambda a, b: a.reshape(-1),
    lambda a, b: a.ravel(),
    lambda a, b: np.squeeze(a[None]),
    lambda a, b: np.flip(a) if a.ndim else a,
    lambda a, b: np.atleast_2d(a) if a.ndim else a,
    lambda a, b: np.array_split(a, 2)[0] if a.ndim else a,
    lambda a, b: np.diagonal(a) if a.ndim == 2 and a.size > 4 else a,
    lambda a, b: a.T * 1.0,  # not a view, but it changes which reshapes are
    lambda a, b: np.broadcast_to(a, (2, *a.shape)) if 1 < a.size < 7 else a,
]


def make_assignable(target, source):
    """Return `source`, reduced to a scalar unless it has the shape of `target`."""
    return source if source.shape == target.shape else np.mean(source)


def apply_leapfrog_step(position, velocity):
    velocity -= 0.1 * make_assignable(velocity, position)
    position += 0.1 * make_assignable(position, velocity)


def make_random_statement(rng, with_views):
    """Return a function that mutates a list of five variables."""
    first_index, second_index, target_index = (rng.randrange(5) for _ in range(3))
    function = rng.choice(
        NON_VIEW_FUNCTIONS + VIEW_FUNCTIONS * 2 if with_views else NON_VIEW_FUNCTIONS
    )
    in_place_operator, index = (
        rng.choice(IN_PLACE_OPERATORS),
        rng.choice([0, -1, np.s_[1:], [0, 0], ...]),
    )

    def assign_result(variables):
        variables[target_index] = function(variables[first_index], variables[second_index])

    def update_with_result(variables):
        variables[first_index] = in_place_operator(
            variables[first_index],
            np.cos(make_assignable(variables[first_index], variables[second_index])),
        )

    def add_variable_in_place(variables):
        variables[first_index] = operator.iadd(
            variables[first_index], make_assignable(variables[first_index], variables[second_index])
        )

    def divide_in_place(variables):
        variables[first_index] /= 2 + np.sin(
            make_assignable(variables[first_index], variables[second_index])
        )

    def update_in_helper(variables):
        apply_leapfrog_step(variables[first_index], variables[second_index])

    def update_at_index(variables):
        if variables[first_index].ndim:
            variables[first_index][index] = in_place_operator(
                variables[first_index][index], np.mean(variables[second_index])
            )

    statements = [assign_result] * 4 + [
        update_with_result,
        add_variable_in_place,
        divide_in_place,
        update_in_helper,
    ]
    return rng.choice([*statements, update_at_index] if with_views else statements)


def make_random_program(seed, with_views):
    rng = random.Random(seed)
    statements = [make_random_statement(rng, with_views) for _ in range(14)]

    def run_program(x):
        variables = [x * 1.0, np.sin(x), x[0] * 2, x.sum(), x * x]
        for run_statement in statements:
            run_statement(variables)
        weights = [
            np.linspace(1, 2, variable.size).reshape(variable.shape) for variable in variables
        ]
        return sum(
            np.sum(np.sin(variable * weight))
            for variable, weight in zip(variables, weights, strict=True)
        )

    return run_program


def compute_numerical_gradient(function, x, step_size=1e-6):
    steps = step_size * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape(
        [(function(x + step) - function(x - step)) / (2 * step_size) for step in steps], x.shape
    )


@pytest.mark.parametrize("with_views", [False, True])
def test_random_programs_match_numpy_values_gradients_and_errors(with_views, shortcut_mode):
    rejected_count = 0
    for seed in range(250):
        function, x = (
            make_random_program(seed, with_views),
            np.random.default_rng(seed).uniform(-1, 1, (2, 3)),
        )
        try:
            expected = function(x)
        except ValueError:  # a write to a broadcast or a diagonal
            with pytest.raises(ValueError, match="read-only"):
                function(tg.Tensor(x, requires_grad=True))
            rejected_count += 1
            continue
        y = function(leaf := tg.Tensor(x, requires_grad=True))
        y.backward()
        assert y.item() == pytest.approx(expected, abs=1e-11), seed
        assert_allclose(
            leaf.grad, compute_numerical_gradient(function, x), 1e-5, 1e-5, err_msg=str(seed)
        )
        if seed % 8 == 0:
            traced_gradient = tg.to_program(tg.grad(function), x / 2)
            assert_allclose(traced_gradient(x), leaf.grad, atol=1e-10, err_msg=str(seed))
            hessian_row = compute_numerical_gradient(
                lambda x, function=function: tg.grad(function)(x)[0, 0], x
            )
            assert_allclose(
                tg.hessian(function)(x)[0, 0], hessian_row, 1e-4, 1e-4, err_msg=str(seed)
            )
    assert rejected_count < (100 if with_views else 1)


def make_filling_program(seed):
    """Return a function that interleaves writes to one array with reads and updates of views."""
    rng = random.Random(seed)
    indices = [
        0,
        2,
        -1,
        (1, 2),
        (3, 0, ...),
        np.s_[:, 1],
        np.s_[1:3],
        np.s_[::2, 1:],
        [0, 0, 3],
        np.s_[None, 1],
    ]
    steps = [
        (
            rng.randrange(7),
            rng.choice(indices),
            rng.choice(indices),
            make_random_statement(rng, True),
        )
        for _ in range(40)
    ]

    def run_program(x, tensors=None):
        out = np.tile(x, (2, 1)) if seed % 2 else np.tile(x.T, 2).T * 1.0
        variables = [out[0], out[1:], out[:, 2], x[0] * 2, out[3]]
        for step_index, (action, target_index, source_index, run_statement) in enumerate(steps):
            if action < 3:
                out[target_index] = (
                    np.sin(make_assignable(out[target_index], out[source_index])) if action else 0.3
                )
            elif action == 3:
                out[target_index] += np.cos(np.mean(variables[step_index % 5]))
            elif action < 6:
                variables[step_index % 5] = out[target_index]
            else:
                run_statement(variables)
        used_variables = [*variables, out] if seed % 3 else [variables[0], out[1]]
        if tensors is not None:
            tensors += [*used_variables, out]
        return sum(
            np.sum(np.sin(variable * np.linspace(1, 2, variable.size).reshape(variable.shape)))
            for variable in used_variables
        )

    return run_program


def test_incrementally_filled_tensor_matches_numpy(shortcut_mode):
    for seed in range(100):
        function, x = make_filling_program(seed), np.random.default_rng(seed).uniform(-1, 1, (2, 3))
        try:
            expected = function(x)
        except ValueError:  # a write to a broadcast or a diagonal
            continue
        value, gradient = tg.value_and_grad(function)(x)
        assert value == pytest.approx(expected, abs=1e-11), seed
        assert_allclose(
            gradient, compute_numerical_gradient(function, x), 1e-5, 1e-5, err_msg=str(seed)
        )
        if seed % 10 == 0:
            assert_allclose(tg.to_program(tg.grad(function), x / 2)(x), gradient, 1e-9, 1e-10)
            hessian_row = compute_numerical_gradient(
                lambda x, function=function: tg.grad(function)(x)[0, 0], x
            )
            assert_allclose(
                tg.hessian(function)(x)[0, 0], hessian_row, 1e-4, 1e-4, err_msg=str(seed)
            )


@pytest.mark.parametrize("thresholds", [(0, 1), (1, 0.4)])
def test_shortcuts_preserve_every_value_and_gradient(thresholds):
    def collect_results(seed):
        x, tensors = tg.Tensor(np.random.default_rng(seed).uniform(-1, 1, (2, 3)), True), []
        try:
            make_filling_program(seed)(x, tensors).backward()
        except (ValueError, RuntimeError) as error:
            return [type(error)]
        return [
            field
            for tensor in (x, *tensors)
            for field in (tensor.data, tensor.grad, tensor.requires_grad, tensor.is_leaf)
        ]

    for seed in range(200):
        expected_results = collect_results(seed)
        with pytest.MonkeyPatch.context() as patch:
            enable_shortcuts(patch, *thresholds)
            patch.setattr(
                shortcuts, "LARGE_TENSOR_SIZE", 11
            )  # just under the size of the filled array
            for actual, expected in zip(collect_results(seed), expected_results, strict=True):
                if isinstance(expected, np.ndarray):
                    assert_allclose(actual, expected, 1e-9, 1e-11, strict=True, err_msg=str(seed))
                else:
                    assert actual is expected, seed


def test_leaves_views_and_data_writes_match_numpy(shortcut_mode):
    """The variables start as leaves, and some writes go through `.data`."""
    for seed in range(300):
        rng, x = random.Random(seed), np.random.default_rng(seed).uniform(-1, 1, (5, 2, 3))
        arrays, leaves = [array.copy() for array in x], [tg.Tensor(array) for array in x]
        array_variables, tensor_variables = list(arrays), list(leaves)
        for _ in range(20):
            run_statement, index = make_random_statement(rng, True), rng.randrange(5)
            try:
                run_statement(array_variables)
            except ValueError:
                break
            run_statement(tensor_variables)
            if rng.random() < 0.5:
                arrays[index][1, ::2] += 1
                leaves[index].data[1, ::2] += 1
            assert_allclose(
                (tensor_variables[index] * 1).data,
                array_variables[index],
                atol=1e-11,
                err_msg=str(seed),
            )
        else:
            for tensor, array in zip(
                tensor_variables + leaves, array_variables + arrays, strict=True
            ):
                assert_allclose(tensor.data, array, atol=1e-11, strict=True, err_msg=str(seed))
