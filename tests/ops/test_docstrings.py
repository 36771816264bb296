"""The generated docstring of every public op: its sections, its example and its derivative."""

import doctest
import inspect
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_es as tg
from tinygrad_es.ops.catalog import PUBLIC_OPS
from tinygrad_es.ops.docstrings import COPY_DERIVATIVE, NO_DERIVATIVE

FORMULA_NAMESPACE = vars(special) | vars(np.linalg) | vars(np)
DIFFERENTIABLE_OPS = [name for name, entry in PUBLIC_OPS.items() if entry.has_gradient]


def get_public_function(name):
    return getattr(tg if PUBLIC_OPS[name].is_function else tg.Tensor, name)


def get_section(name, heading):
    docstring = get_public_function(name).__doc__
    match = re.search(rf"^{heading}.*:\n((?:    .*\n)+)", docstring, re.MULTILINE)
    assert match, f"{name} has no {heading} section; add its entry with document_op or @document"
    return inspect.cleandoc("\n" + match[1])


def bind_example_arguments(name):
    arguments_source = re.search(
        r">>> tg\.\w+\((.*?)\)(\.\w+\(\))?\n", get_section(name, "Example")
    )[1]
    signature = inspect.signature(get_public_function(name))
    arguments = eval(f"bind({arguments_source})", {"bind": signature.bind})
    arguments.apply_defaults()
    return arguments


def run_backward(y):
    """Backpropagate a non-uniform gradient from `y`, and return that gradient."""
    g = np.linspace(0.3, 1.7, y.size).reshape(y.shape)
    y.backward(g)
    return g


def assert_copy_derivative(name):
    first_argument, *other_arguments = (arguments := bind_example_arguments(name)).args
    shape = np.shape(first_argument)
    # Distinct nonzero values identify the source of each output element.
    x = tg.Tensor(np.arange(np.prod(shape)).reshape(shape) + 100.5, requires_grad=True)
    y = get_public_function(name)(x, *other_arguments, **arguments.kwargs)
    y = tg.concatenate(y, None) if isinstance(y, list) else y
    g = run_backward(y)
    assert_allclose(x.grad.ravel(), [g[y.data == value].sum() for value in x.data.ravel()])


def assert_derivative_formulas(name, derivative):
    formulas = re.findall(r"`(\S+) = (.+?)`", derivative)
    arguments = bind_example_arguments(name)
    values = dict(arguments.arguments)
    leaves = {}
    for target, _ in formulas:
        if match := re.fullmatch(r"dy/d(\w+)|(\w+)\.grad", target):
            parameter = match[1] or match[2]
            values[parameter] = np.array(values[parameter], float)
            leaves[target] = tg.Tensor(values[parameter], requires_grad=True)
            arguments.arguments[parameter] = leaves[target]
    assert leaves, f"the derivative of {name} has no formula `dy/dx = ...` or `x.grad = ...`"
    y = get_public_function(name)(*arguments.args, **arguments.kwargs)
    y = y.logabsdet if name == "slogdet" else y
    g = run_backward(y)
    namespace = FORMULA_NAMESPACE | values | {"y": y.data, "g": g}
    for target, expression in formulas:
        expected = namespace[target] = eval(expression, namespace)
        if target not in leaves:  # an intermediate definition
            continue
        if target.startswith("dy/"):
            expected = g * expected
            if not leaves[target].ndim:  # a scalar input is broadcast
                expected = expected.sum()
        assert_allclose(leaves[target].grad, expected, atol=1e-12, err_msg=target)


@pytest.mark.parametrize("name", PUBLIC_OPS)
def test_docstring_has_every_section(name):
    function = get_public_function(name)
    assert function.__doc__.splitlines()[0].endswith(".")
    assert get_section(name, "Returns") and get_section(name, "Raises")
    documented_parameters = re.findall(r"^\*?(\w+): \S", get_section(name, "Args"), re.MULTILINE)
    assert documented_parameters == list(inspect.signature(function).parameters)
    assert (get_section(name, "Derivative") != NO_DERIVATIVE) == PUBLIC_OPS[name].has_gradient


@pytest.mark.parametrize("name", PUBLIC_OPS)
def test_docstring_example_runs(name):
    example = doctest.DocTestParser().get_doctest(get_section(name, "Example"), {}, name, None, 0)
    assert example.examples[-1].want
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE_OPS if name != "einsum"])
def test_docstring_derivative_matches_rule(name):
    derivative = get_section(name, "Derivative")
    if derivative == COPY_DERIVATIVE:
        assert_copy_derivative(name)
    else:
        assert_derivative_formulas(name, derivative)


def test_einsum_gradient_is_einsum_of_other_operands():
    a, b = tg.Tensor([[1, 2], [3, 4]], requires_grad=True), tg.Tensor([5, 6], requires_grad=True)
    g = run_backward(tg.einsum("ij,j->i", a, b))
    assert_allclose(a.grad, np.einsum("i,j->ij", g, b.data))
    assert_allclose(b.grad, np.einsum("i,ij->j", g, a.data))
