"""Grading of numeric answers and formula answers to formula problems."""

import re

import numpy as np
import pytest
from support.formula_problems import (
    CIRCUIT,
    SKIP_RELU,
    SKIP_SIGMOID,
    SOFTMAX,
    grade_sheet_text,
    parse_problem_text,
)

import nn


def test_grade_accepts_key_aliases(tmp_path):
    expected = nn.solve(parse_problem_text(SKIP_SIGMOID)).as_dict()
    sheet = "x = 1.5\nw2 = 0.7\na = {a}, P = {p}\nE: {E}\ndE/dp = {grad_p}; ∂E/∂a = {grad_a}\n"
    sheet += "dE/dw1 = {grad_w1}\ngrad_b: {grad_b}\n∂E/∂w₂ ≈ {grad_w2}\ndE / dws = {grad_ws}\n"
    sheet += "w1 = {w1_new}\nb' = {b_new}\nw2* = {w2_new}\nws nuevo = {ws_new}"
    grade = grade_sheet_text(
        tmp_path,
        SKIP_SIGMOID,
        sheet.format(**{key: f"{value:.4f}" for key, value in expected.items()}),
    )
    assert (grade.score, grade.notes) == (1, [])


def test_grade_distinguishes_keys_by_case(tmp_path):
    text = "formulas: [h = 2*w, H = h*W, E = H^2]\nweights: {w: 1, W: 3}"
    assert (
        grade_sheet_text(tmp_path, text, "h: 2\nH: 6\nE: 36\ndE/dw: 72\ndE/dW: 24").first_error
        is None
    )


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (SKIP_SIGMOID, "dE/dw1 = -(y - p)*w2*a*(1 - a)*x"),
        (SKIP_SIGMOID, "grad_w1: (p − y)·w2·x·exp(-w1*x - b)/(1 + e^(-w1*x - b))²"),
        (SKIP_SIGMOID, "∂E/∂w2 = ∂E/∂p * a"),
        (SKIP_SIGMOID, 'grad_ws: [["x*(p - y)"]]'),
        (CIRCUIT, "df/dx = z"),
        (SKIP_RELU, "dL/dh1 = (p >= y)*w2 - w2*(p < y)"),
        (SOFTMAX, "dL/dz1 = p1 - y1"),
        (SKIP_RELU, "dL/dw1 = sign(p - y)*w2*(h1 > 0)*h0"),
    ],
)
def test_grade_accepts_equivalent_formula(tmp_path, text, line):
    grade = grade_sheet_text(tmp_path, text, line)
    assert [verdict.status for verdict in grade.verdicts] == [
        "right"
    ] and "equal to the right" in str(grade)


def test_grade_reports_counterexample_for_incorrect_formula(tmp_path):
    grade = grade_sheet_text(
        tmp_path, SKIP_SIGMOID, "dE/dw2 = (p - y)*a*y"
    )  # correct only if y = 1
    text = " ".join(str(grade).split()).replace("−", "-")
    counterexample, submitted, expected = re.search(
        r"At (.*), yours gives (\S+) and the gradient is (\S+)\.", text
    ).groups()
    x, y, w1, b, w2, ws = map(float, re.findall(r"= ([-\d.]+)", counterexample))
    a = 1 / (1 + np.exp(-w1 * x - b))
    gradient = (w2 * a + ws * x - y) * a
    assert grade.score == 0 and submitted != expected
    assert (float(submitted), float(expected)) == pytest.approx((gradient * y, gradient), rel=1e-3)


@pytest.mark.parametrize(
    ("formulas", "line"),
    [("[L = min(w, 6)]", "dL/dw = 1 + 0*w"), ("[L = relu(-w)^2]", "dL/dw = (w - 0)*(-w>=0)")],
)
def test_grade_samples_both_sides_of_kink(tmp_path, formulas, line):
    grade = grade_sheet_text(tmp_path, f"formulas: {formulas}\nweights: {{w: 0.5}}", line)
    assert grade.first_error == "grad_w"


def test_grade_accepts_any_subgradient_at_tie():
    problem = parse_problem_text("formulas: [L = 2*max(0, w)]\nweights: {w: 0}")
    first_errors = [
        nn.grade(problem, {"grad_w": answer}).first_error for answer in ("0", "1", "2", "3")
    ]
    assert first_errors == [None, None, None, "grad_w"]


def test_grade_accepts_new_weight_that_rounds_to_old_value(tmp_path):
    grade = grade_sheet_text(tmp_path, SKIP_SIGMOID.replace("lr: 0.5", "lr: 0.001"), "w1 = 0.400")
    assert grade.shares["w1_new"] == 1


def test_formula_answer_follows_through_and_rejects_self_reference(tmp_path):
    grade = grade_sheet_text(
        tmp_path, SKIP_SIGMOID, "grad_p: 3*p\ngrad_w2: 3*p*a\ngrad_ws: 3.311\ngrad_b: grad_b"
    )
    assert [verdict.status for verdict in grade.verdicts] == ["wrong", "follows", "follows"]
    assert "cannot use `grad_b`" in grade.notes[0]


def test_grade_distinguishes_student_id_from_variable_name():
    problem = parse_problem_text("formulas: [Id = 2*v, L = Id^2]\ngiven: {v: 1.5}")
    grade = nn.grade(problem, {"id": "48213", "Id": "3"})
    assert (grade.id, grade.shares["Id"]) == ("48213", 1)
