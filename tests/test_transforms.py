"""The transforms from a function to its derivatives."""

import autograd
import autograd.numpy
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from support.engine import make_leaf

import nn
import tinygrad_es as tg

POINT = np.array([1.3, 0.7, -0.8])


def compute_rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_grad_and_hessian_match_scipy_closed_forms():
    assert_allclose(tg.grad(compute_rosenbrock)(POINT), optimize.rosen_der(POINT), strict=True)
    assert_allclose(tg.hessian(compute_rosenbrock)(POINT), optimize.rosen_hess(POINT), strict=True)


def test_value_and_grad_works_with_scipy_minimize():
    assert_allclose(
        optimize.minimize(tg.value_and_grad(compute_rosenbrock), POINT, jac=True).x, 1, atol=1e-4
    )


def test_grad_nests_to_any_order():
    derivative = tg.sin
    for order in range(1, 7):
        derivative = tg.grad(derivative)
        assert derivative(0.3) == pytest.approx(np.sin(0.3 + order * np.pi / 2))


def test_nested_grad_avoids_perturbation_confusion():
    assert tg.grad(lambda x: x * tg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert tg.grad(lambda x: x * tg.grad(lambda y: x * y)(x))(3.0) == 6
    assert tg.grad(lambda x: tg.grad(lambda y: x * x)(x) + x)(3.0) == 1
    assert tg.grad(lambda x: tg.value_and_grad(lambda y: x * y)(2.0)[0])(3.0) == 2


def test_second_derivative_supports_branches():
    assert tg.grad(tg.grad(lambda x: x**3 if x > 0 and x == 2 else x))(2.0) == 12


def test_second_derivatives_of_prod_and_power_at_zero():
    assert tg.hessian(tg.prod)([0.0, 0.0, 3.0]).tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]
    assert tg.grad(tg.grad(lambda x: (x ** [0, 1, 2]).sum()))(0.0) == 2
    assert tg.grad(tg.grad(tg.power), 1)(2.0, 0.0) == 0.5


def test_grad_under_no_grad_returns_arrays_and_sets_no_grad_attribute():
    w = tg.Tensor(2.0, requires_grad=True)
    with tg.no_grad():
        gradient = tg.grad(lambda x: (w * x).sum())([1, 2])
        optimum = optimize.minimize(tg.value_and_grad(lambda x: ((x - w) ** 2).sum()), 0, jac=True)
    assert type(gradient) is np.ndarray and gradient.tolist() == [2, 2] and w.grad is None
    assert optimum.x == pytest.approx(2)


@pytest.mark.parametrize("transform", [tg.grad, tg.jacobian])
@pytest.mark.parametrize("uses_intermediate", [False, True])
def test_derivative_stays_differentiable_by_outer_weight(transform, uses_intermediate):
    w = tg.Tensor(3.0, requires_grad=True)
    factor = w * 1 if uses_intermediate else w
    derivative = transform(lambda x: (factor * x**2).sum())(np.array([1.0]))
    ((derivative**2).sum() + w**2).backward()
    assert w.grad == 8 * 3 + 2 * 3


def test_nested_grad_of_constants_returns_array():
    assert type(tg.grad(lambda x: x * tg.grad(lambda y: x * y * y)(2.0))(3.0)) is np.ndarray


def test_scipy_conversion_error_advises_no_grad():
    w = tg.Tensor(2.0, requires_grad=True)
    with pytest.raises((TypeError, ValueError)) as exception_info:
        optimize.minimize(tg.value_and_grad(lambda x: ((x - w) ** 2).sum()), 0, jac=True)
    assert "SciPy inside `with tg.no_grad():`" in str(
        exception_info.value.__cause__ or exception_info.value
    )


def test_grad_of_array_list_is_list():
    grads = tg.grad(lambda arrays: sum((array**2).sum() for array in [*arrays, np.ones(2)]))(
        [np.ones(2)] * 2
    )
    assert type(grads) is list and [gradient.tolist() for gradient in grads] == [[2, 2], [2, 2]]


def test_transforms_preserve_container_structure():
    def compute_loss(parameters):
        return (parameters["w"] ** 2).sum() * parameters["more"][1] + parameters["more"][0].sum()

    parameters = {"w": [1, 2], "more": (np.ones(1), 3.0), "bias": None}
    expected = {"w": [6, 12], "more": ([1], 5), "bias": None}
    np.testing.assert_equal(tg.grad(compute_loss)(parameters), expected)
    np.testing.assert_equal(
        tg.to_program(tg.grad(compute_loss), parameters)(dict(reversed(parameters.items()))),
        expected,
    )
    assert tg.hessian(compute_loss)(parameters)["w"]["more"][1].tolist() == [2, 4] and tg.gradcheck(
        compute_loss, parameters
    )
    with pytest.raises(TypeError, match="not arranged like"):
        tg.to_program(compute_loss, parameters)({"w": [1, 2]})


def test_tensor_gradients_do_not_alias():
    a, b = tg.grad(lambda a, b: ((a + b) ** 2).sum(), (0, 1))(tg.Tensor([1], True), [2])
    a *= 0
    assert b.data == 6


def test_grad_of_tensor_argument_supports_backward():
    w = tg.Tensor(2.0, requires_grad=True)
    tg.grad(lambda x: w * w * x * x)(tg.Tensor(3.0)).backward()
    assert w.grad == 24


def test_grad_uses_saved_value_of_weight_mutated_in_function():
    w = tg.Tensor(2.0, requires_grad=True)

    def compute_and_mutate(x):
        y = w * x * x
        w.data += 1
        return y

    assert tg.grad(tg.grad(compute_and_mutate))(1.0) == 4


def test_argnums_supports_multiple_unused_and_keyword_arguments():
    assert tg.grad(lambda a, b, c, k: k * a * b, (0, 1, -1))(2, 3, 4, k=10) == (30, 20, 0)
    assert np.array(tg.hessian(lambda a, b: a * a * b, (0, 1))(2, 3)).tolist() == [[6, 4], [4, 0]]


def test_jacobian_shape_is_output_by_input():
    matrix = np.arange(6.0).reshape(2, 3)
    assert_allclose(tg.jacobian(lambda x: matrix @ x)(POINT), matrix, strict=True)
    assert tg.jacobian(lambda x: x[:0])(POINT).shape == (0, 3)


def test_grad_errors_name_the_cause():
    with pytest.raises(ValueError, match=r"tg\.jacobian"):
        tg.grad(lambda x: x)(POINT)
    with pytest.raises(TypeError, match="argnums"):
        tg.grad(lambda x: x, 1)(1.0)
    with pytest.raises(ValueError, match="several values"):
        tg.grad(lambda x: (x, x))(1.0)
    with pytest.raises(FloatingPointError, match="sqrt"):
        tg.grad(tg.sqrt)(0.0)


def compute_nested_output(parameters, scale):
    """Map a dict and a scalar to a dict."""
    return {
        "wave": np.sin(parameters["w"] @ parameters["v"][0]) * scale,
        "sizes": [parameters["w"].sum() ** 2, scale * 3],
    }


def test_vjp_and_jvp_match_jacobian_products():
    x, v, u = np.linspace(0.1, 0.7, 7), np.linspace(-1, 2, 7), np.array([1.0, -2, 3, 0.5])

    def compute_flat_output(x):
        w = x[:4].reshape(2, 2)
        wave = autograd.numpy.sin(w @ x[4:6]) * x[6]
        return autograd.numpy.concatenate([wave, autograd.numpy.array([w.sum() ** 2, x[6] * 3])])

    def unflatten_arguments(x):
        return {"w": x[:4].reshape(2, 2), "v": [x[4:6]]}, x[6]

    jacobian = autograd.jacobian(compute_flat_output)(x)
    y, pull_back = tg.vjp(compute_nested_output, *unflatten_arguments(x))
    parameter_gradients, scale_gradient = pull_back({"sizes": [3, 0.5], "wave": [1, -2]})
    assert_allclose(np.r_[y["wave"], y["sizes"]], compute_flat_output(x))
    assert_allclose(
        np.r_[parameter_gradients["w"].ravel(), parameter_gradients["v"][0], scale_gradient],
        u @ jacobian,
    )
    _, tangent = tg.jvp(compute_nested_output, unflatten_arguments(x), unflatten_arguments(v))
    assert_allclose(np.r_[tangent["wave"], tangent["sizes"]], jacobian @ v)
    assert tg.gradcheck(compute_nested_output, *unflatten_arguments(x))


def test_vjp_jvp_and_hvp_can_be_differentiated_and_traced():
    def combine_products(x, v):
        return tg.vjp(np.sin, x)[1](v)[0] * tg.jvp(np.exp, (x,), (v,))[1] + tg.hvp(sum_cubes)(x, v)

    def sum_cubes(x):
        return np.sum(x**3)

    x, v = np.array([0.3, 0.7]), np.array([2.0, -1])
    expected = np.cos(x) * np.exp(x) * v**2 + 6 * x * v
    assert_allclose(combine_products(x, v), expected)
    assert tg.gradcheck(combine_products, x, v)
    assert_allclose(tg.to_program(combine_products, v, x)(x, v), expected)
    assert_allclose(tg.to_program(lambda v: combine_products(x, v), x)(v), expected)


def test_pull_back_uses_saved_values_and_returns_new_arrays():
    x, v = np.array([1.0, 2]), np.ones(2)
    (_, pull_back), (_, pull_back_sum) = tg.vjp(np.square, x), tg.vjp(np.add, x, x)
    x += 5
    pull_back(v)[0][:] = 0
    assert pull_back(v)[0].tolist() == [2, 4]
    first, second = pull_back_sum(v)
    assert not (np.shares_memory(first, second) or np.shares_memory(first, v))
    with pytest.raises(ValueError, match=r"shape \(3,\) does not match"):
        pull_back(np.ones(3))
    with pytest.raises(TypeError, match="not arranged like"):
        tg.jvp(np.add, (x, x), (v,))


def test_aux_is_returned_and_stays_differentiable():
    def compute_cube_with_aux(x):
        return x**3, {"square": x * x, "note": "text"}

    (value, aux), derivative = tg.value_and_grad(compute_cube_with_aux, has_aux=True)(2.0)
    assert (value, aux, derivative) == (8, {"square": 4, "note": "text"}, 12)
    assert not isinstance(aux["square"], tg.Tensor)
    assert tg.grad(lambda x: tg.grad(compute_cube_with_aux, has_aux=True)(x)[1]["square"])(2.0) == 4
    assert tg.hessian(compute_cube_with_aux, has_aux=True)(2.0) == (12, aux) and tg.jvp(
        compute_cube_with_aux, [2], [1], True
    ) == (
        8,
        12,
        aux,
    )
    with pytest.raises(TypeError, match="must return a pair"):
        tg.grad(np.sin, has_aux=True)(1.0)


def test_tall_jacobian_is_computed_by_columns_and_is_differentiable():
    t = np.linspace(0, 2, 40).reshape(8, 5)
    rule_calls = []
    counting_op = tg.define_op(
        "counted", lambda x: x, lambda g, y, x: rule_calls.append(1) or np.array(g)
    )

    def compute_curve(p, c=0.0, unused=0.0):
        return p[0] * np.exp(p[1] * t) + c

    p, exponential = np.array([2.0, 0.5]), np.exp(0.5 * t)
    expected_jacobian = np.stack([exponential, 2 * t * exponential], -1)
    blocks = tg.jacobian(compute_curve, (0, 1, 2))(p, 1.0, 3.0)
    for block, expected in zip(blocks, (expected_jacobian, 1 + 0 * t, 0 * t), strict=True):
        assert type(block) is np.ndarray
        assert_allclose(block, expected, strict=True)
    expected_second_derivatives = np.stack(
        [
            np.stack([0 * t, t * exponential], -1),
            np.stack([t * exponential, 2 * t * t * exponential], -1),
        ],
        -2,
    )
    assert_allclose(tg.jacobian(tg.jacobian(compute_curve))(p), expected_second_derivatives)
    assert_allclose(tg.to_program(tg.jacobian(compute_curve), 0 * p)(p), expected_jacobian)
    assert_allclose(
        tg.jacobian(lambda p: counting_op(compute_curve(p)))(p), expected_jacobian
    )  # its rule needs arrays
    assert len(rule_calls) == t.size
    with pytest.raises(FloatingPointError, match="sqrt"):
        tg.jacobian(lambda p: np.sqrt(p[0]) * t)(0 * p)


def test_grad_does_not_mutate_caller_argument():
    def square_in_place(x):
        x *= x
        return x.sum()

    x = np.array([3.0])
    assert tg.grad(square_in_place)(x) == 6 and tg.gradcheck(square_in_place, x) and x == 3


def test_grad_flows_through_model_built_from_argument():
    def compute_loss(w):
        model = nn.MLP.from_weights([w[:1].reshape(1, 1)], [w[1:]], ["identity"])
        return nn.mse(model([[1.0]]), [[3.0]])

    assert tg.grad(compute_loss)(np.array([1.0, 0.0])).tolist() == [-4, -4]
    with pytest.raises(ValueError, match="result of an op"):
        compute_loss(make_leaf([1.0, 0.0]))
