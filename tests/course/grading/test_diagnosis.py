"""Diagnosing known mistakes from wrong answers."""

from dataclasses import replace

import numpy as np
from support.published import BOOK
from support.simulated_student import make_complete_sheet

import nn
from nn.backprop import Layer, Problem


def test_diagnosis_ignores_match_due_to_wide_interval():
    grade = nn.grade("exercise-2", {"w1_new": [[-0.4, 0.2], [0.8, 1]]})
    assert (grade.score, grade.mistakes) == (0, [])


def test_diagnosis_lists_all_matching_mistakes_or_none():
    grade = nn.grade("exercise-1", {"delta2": "-0.3185"})
    assert grade.mistakes == ["missing_derivative"] and "should be −0.10512" in str(grade)
    half_rate_problem = replace(nn.load_problem("example"), lr=0.5)
    assert nn.grade(half_rate_problem, {"dw2": ["0.119", "0.116"]}).mistakes == [
        "loss_factor",
        "missing_lr",
    ]
    grade = nn.grade("example", {"delta2": "0.0861"}, lang="es")
    assert grade.mistakes == [] and "Ningún error conocido" in str(grade)


def test_diagnosis_detects_transposed_outer_product():
    assert nn.grade("example", {"dw1": np.transpose(BOOK["dw1"])}).mistakes == ["transposed"]


def test_diagnosis_detects_mistake_that_yields_zero():
    hidden = Layer(np.array([[0.4, 0.4]]), np.array([0.3, -0.2]), "tanh")
    output = Layer(np.array([[0.7], [-0.7]]), np.array([0.6]), "sigmoid")
    problem = Problem(np.array([[1.3]]), np.ones((1, 1)), (hidden, output), 0.8)
    sheet = make_complete_sheet(problem, 3, "missing_bias")
    grade = nn.grade(problem, sheet)
    assert float(sheet["h2"][0, 0]) == 0 and grade.mistakes == ["missing_bias"]
    assert grade.score > 0.8


def test_diagnosis_does_not_attribute_small_error_to_omitted_step(tmp_path):
    for problem in nn.exam(tmp_path, 30, seed=1):
        grade = nn.grade(problem, {"delta2": f"{nn.solve(problem)['delta2'][0] + 0.02:.3f}"})
        assert grade.first_error and "missing_bias" not in grade.mistakes
