"""Ops and their rules as formulas."""

import math

import numpy as np
import pytest
from support import calculator
from support.op_cases import make_leaves, parametrize_op_cases
from support.pictures import list_frame_texts, list_texts, make_leaf, parse_svg

import nn
import tinygrad_es as tg
from tinygrad_es.engine import node_of
from tinygrad_es.maths.markup import HtmlPrinter
from tinygrad_es.viz.graph_steps import GraphSteps
from tinygrad_es.viz.scene import GraphScene


@parametrize_op_cases
def test_printed_formula_matches_engine_value_and_shape(function, reference, inputs):
    y = function(*make_leaves(inputs))
    y.backward(np.linspace(0.3, 1.7, y.size).reshape(y.shape))
    steps = GraphSteps(GraphScene(node_of(y), 100, 3))
    names = {box.name: box.value for box in steps.scene.boxes}
    expectations = [
        (steps.build_definition(box), box.value, None) for box in steps.scene.boxes if box.formula
    ]
    expectations += [
        (steps.build_rule(edge), edge.gradient, edge.result.grad)
        for edge in steps.scene.edges
        if edge.has_gradient
    ]
    assert len(expectations) >= 2
    for formula, value, g in expectations:
        text = calculator.html_to_text(HtmlPrinter(max_shape=(99, 99))(formula))
        if "numbers, from" in text or "empty" in text:  # a constant of over two dimensions
            continue
        actual = calculator.evaluate_expression(text, names | {"g": g})
        np.testing.assert_allclose(actual, value, rtol=1e-4, atol=1e-9, err_msg=text)
        assert np.shape(actual) == np.shape(value), text


def test_user_defined_op_is_drawn_with_its_rule():
    traced = tg.define_op("cube", lambda x: x**3, lambda g, y, x: g * 3 * x**2)
    opaque = tg.define_op("<b>", np.arcsinh, lambda g, y, x: g / np.vectorize(math.hypot)(1, x))
    y = opaque(traced(tg.Tensor(2.0, requires_grad=True, name="x")))
    assert {"g · 3 · x²", "<b>′(g, t1)"} <= set(list_texts(parse_svg(tg.draw(y))))


@pytest.mark.parametrize(
    ("function", "rule"),
    [
        (lambda x: nn.bce(x / 4, [1, 0]), "(g / 2) · ((1 − Y) / (1 − t1) − Y / t1)"),
        (lambda x: (x ** make_leaf([2, 3], "p")).sum(), "g ⊙ p ⊙ x^(p − 1)"),
        (lambda x: (x @ make_leaf(np.eye(2), "W")).sum(), "column(x) · row(g)"),
        (lambda x: x.elu().sum(), "g ⊙ (1 if x > 0, else t1 + 1)"),
    ],
)
def test_rule_uses_textbook_notation(function, rule):
    assert any(
        line.endswith(f" = {rule}") for line in list_frame_texts(function(make_leaf([1, 2], "x")))
    )
