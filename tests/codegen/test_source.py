"""The readable source of a program."""

import ast
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("backend")


def compute_textbook_loss(X, Y, W1, B1, W2, B2):
    A1 = (X @ W1 + B1).named("H1").elu().named("A1")
    A2 = (A1 @ W2 + B2).named("H2").sigmoid().named("A2")
    (A2 * 99).exp()  # dead code
    return nn.half_sse(A2, Y)


TEXTBOOK_ARGS = [
    [[-0.5, 0.5, -0.5]],
    [[1]],
    [[0.5, -0.1], [0.6, 1.5], [-0.2, -0.2]],
    [1.6, 0.8],
    [[-0.5], [0.2]],
    [-1.9],
]


def test_source_uses_tensor_names_and_has_no_dead_or_duplicate_code():
    function = tg.value_and_grad(compute_textbook_loss, (2, 3, 4, 5))
    source = tg.to_program(function, *TEXTBOOK_ARGS).source
    forward, backward = source.split("# backward")
    assert "# forward\n    H1 = X @ W1 + B1" in forward
    assert "grad_A1 = grad_H2 @ W2.T" in backward and "grad_W1 = X.T @ grad_H1" in backward
    nodes = list(ast.walk(ast.parse(source)))
    expressions = [
        ast.dump(node) for node in nodes if isinstance(node, ast.BinOp | ast.Call | ast.Compare)
    ]
    assert len(expressions) == len(set(expressions)) and "99" not in source
    stored_names, loaded_names = (
        {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}
        for context in (ast.Store, ast.Load)
    )
    assert stored_names <= loaded_names


def test_source_runs_without_importing_the_library():
    source = tg.to_program(tg.grad(compute_textbook_loss, 4), *TEXTBOOK_ARGS).source
    script = f"""{source}
print(-0.6 * compute_textbook_loss(*map(np.array, {TEXTBOOK_ARGS}))[0, 0])
import sys
assert 'tinygrad_es' not in sys.modules"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert float(process.stdout) == pytest.approx(0.07149527, abs=1e-8)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (-2.0) ** x,
        lambda x: np.maximum(x, -np.inf) - -1e-300,
        lambda x: np.where(x > 2, np.nan, x) + np.array([np.inf, 0.1]),
        lambda x: -((-x) ** 2) - (x - (x - 1)) / (x / 3),
        lambda x: x * np.ones((2, 1)),
        lambda x: x.astype(np.float32) * np.float64(1),
        lambda x: 1 / (x * np.array([0.0, -0.0]) + np.array([-0.0, -0.0]) - 0.0 + 1),
    ],
)
def test_literals_round_trip_exactly(function):
    x = np.array([2.0, 3.0])
    assert_array_equal(tg.to_program(function, x + 5)(x), function(x), strict=True)


@pytest.mark.parametrize(
    "name", ["np", "lambda", "a b\nimport os", "1st", "ﬁ", "δ²", "scatter", "any", "x"]
)
def test_tensor_names_become_distinct_valid_identifiers(name):
    def compute_loss(x):
        return ((x[[0, 0]].named(name) * 2).named(name).exp().named("fi") * x).sum()

    x = np.array([0.1, 0.2])
    program = tg.to_program(tg.grad(compute_loss), tg.Tensor(x, name=name))
    assert_allclose(program(x), tg.grad(compute_loss)(x))
    assert "import os" not in program.source
