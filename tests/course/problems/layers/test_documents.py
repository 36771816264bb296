"""The sections of a worked solution, and the definitions in an exam statement."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import calculator
from support.course_problems import load_course_problem

import nn
from nn.backprop import Layer, Problem
from nn.course.problems.kinds import build_derivation
from nn.course.problems.layers.documents import build_definition_blocks
from nn.course.render.document import render_blocks
from tinygrad_es.maths.style import Style


def test_solution_has_section_per_update_and_history_table():
    text = str(nn.solve(load_course_problem("mitchell")))
    assert re.findall(r"(?m)^(.*)\n─+$", text) == [
        "Update 1 of 2, on example 1",
        "Update 2 of 2, on example 2",
        "Loss and weights, by update",
    ]
    assert "ΔW₂⁽²⁾ = η · (A₁⁽²⁾)ᵀ · δ₂⁽²⁾ + α · ΔW₂⁽¹⁾" in text
    table = [line.split() for line in text.split("by update")[1].splitlines()]
    header = next(row for row in table if "W₂" in row)
    assert next(row for row in table if row[:1] == ["2"])[header.index("W₂")] == "0.113"


def render_activation_definition(activation, lang):
    problem = Problem(np.ones((1, 1)), np.ones((1, 1)), (Layer(np.ones((1, 1)), None, activation),))
    return render_blocks(
        list(build_definition_blocks(build_derivation(problem))), ".txt", Style(lang)
    ).splitlines()[2]


@pytest.mark.parametrize("lang", ["en", "es"])
@pytest.mark.parametrize(
    "activation",
    [
        "relu",
        "leaky_relu",
        "elu",
        "softplus",
        "gelu",
        "silu",
        "sigmoid",
        "softmax",
        "tanh",
        "bipolar_sigmoid",
    ],
)
def test_activation_definition_matches_function(activation, lang):
    name, definition = render_activation_definition(activation, lang).strip().split(" = ")
    for h in np.linspace(-3, 3, 7):
        variables = {"h": h, "H": np.array([[h, 1, 0]])}
        assert_allclose(
            calculator.evaluate_expression(definition, variables),
            calculator.evaluate_expression(name, variables),
        )
