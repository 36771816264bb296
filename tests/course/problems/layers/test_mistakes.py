"""Diagnosis of the known mistakes in a layer problem."""

from dataclasses import replace

import pytest
from support.course_problems import load_course_problem

import nn


def test_grade_diagnoses_missing_penalty_and_derivative_factor():
    unregularized_solution = nn.solve(replace(load_course_problem("regularised"), l2=0))
    assert nn.grade(
        load_course_problem("regularised"), {"grad_w1": unregularized_solution["grad_w1"]}
    ).mistakes == ["missing_penalty"]
    doubled_delta = 2 * nn.solve(load_course_problem("bipolar"))["delta1@2"]
    assert (
        "derivative_factor"
        in nn.grade(load_course_problem("bipolar"), {"delta1@2": doubled_delta}).mistakes
    )


@pytest.mark.parametrize(
    ("sheet", "expected_mistakes", "expected_message"),
    [
        ({"delta2": "0.0681", "delta1": ["0.0681", "0.0681"]}, ["missing_weights"], "weights W"),
        ({"delta2": "0.0681", "dw2": ["-0.0204", "0.0082"]}, ["wrong_input"], "layer's input"),
        ({"delta2": "0.0681", "dw2": ["0.0033", "0.0033"]}, ["wrong_input"], "layer's input"),
        ({"delta2": "0.0681", "db2": "0.000"}, ["missing_bias"], "bias was left out"),
        ({"dw2": ["-0.1192", "-0.1158"]}, ["gradient_for_increment"], "`grad_w2`"),
        ({"delta2": "0.9195"}, ["missing_derivative"], "`loss: bce_sum`"),
        (
            {"delta2": "0.0681", "dw2": ["-0.0341", "0.0136"]},
            ["missing_lr", "wrong_input"],
            "Two mistakes together",
        ),
    ],
)
def test_grade_diagnoses_known_mistake(sheet, expected_mistakes, expected_message):
    grade = nn.grade("example", sheet)
    assert sorted(grade.mistakes) == expected_mistakes and expected_message in " ".join(
        str(grade).split()
    )
