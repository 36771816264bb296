"""Every printed equation is verified by an independent expression evaluator."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import calculator
from support.printed_lines import (
    extract_arithmetic_lines,
    extract_page_lines,
    generate_course_problems,
)

import nn
from nn.backprop import Layer, Problem
from nn.course.problems.files import BUNDLED_NETWORKS
from tinygrad_es.maths.markup import HtmlPrinter
from tinygrad_es.maths.printing import TextPrinter


def make_single_neuron_problem(x, w, b, activation, y):
    layer = Layer(np.c_[w] * 1.0, b and np.array([b]), activation)
    return Problem(np.array([x], float), np.array([[y]], float), (layer,), 0.5)


@settings(max_examples=80)
@given(generate_course_problems(), st.sampled_from([1, 3, 3, 4, 8]), st.sampled_from(["en", "es"]))
def test_solution_equations_evaluate_to_printed_results(problem, digits, lang):
    solution = nn.solve(problem, digits=digits, lang=lang)
    lines = extract_arithmetic_lines(solution)
    assert all(map(calculator.is_equation_correct, lines))
    assert sum(line.count(" = ") == 2 for line in lines) > len(lines) / 3
    for line in lines:  # each printed δ₁ must also equal the exact value
        if match := re.fullmatch(r"δ₁(?:⁽¹⁾)?(?:\[([\d,]+)\])? = (?:.* = )?(\S+)", line):
            index = tuple(
                int(digit_text) - 1 for digit_text in (match[1] or "").split(",") if digit_text
            )
            expected = solution["delta1"][index].item()
            assert calculator.evaluate_expression(match[2]) == pytest.approx(
                expected, rel=5.1 * 10.0**-digits
            )


@settings(max_examples=15)
@given(generate_course_problems(), st.sampled_from(["network", "graph"]))
def test_page_equations_evaluate_to_printed_results(problem, view):
    lines = extract_page_lines(nn.draw(problem, view=view))
    assert any(line.count(" = ") == 2 for line in lines) and all(
        map(calculator.is_equation_correct, lines)
    )


def test_equation_check_detects_wrong_operator(monkeypatch):
    for printer in (TextPrinter, HtmlPrinter):
        monkeypatch.setitem(printer.SIGNS, "-", "+")
    for lines in (
        extract_arithmetic_lines(nn.solve("example")),
        extract_page_lines(nn.draw("example", view="graph")),
    ):
        with pytest.raises(AssertionError):
            all(map(calculator.is_equation_correct, lines))


@pytest.mark.parametrize("name", BUNDLED_NETWORKS)
def test_bundled_solutions_print_full_arithmetic_within_line_limit(name):
    lines = extract_arithmetic_lines(nn.solve(name))
    assert all(map(calculator.is_equation_correct, lines)) and max(map(len, lines)) < 90
    assert all(line.count(" = ") == 2 or line.startswith("B") for line in lines)


def test_operand_precision_increases_only_when_required():
    assert "R[1] = 1 − 0.9734 = 0.0266" in extract_arithmetic_lines(nn.solve("exercise-2"))
    lines = extract_arithmetic_lines(nn.solve("example"))
    assert {"A₂ = sigmoid(−2.435) = 0.0805", "δ₂ = 0.919 · 0.0741 = 0.0681"} <= set(lines)
    assert "W₁*[2,2] = 1.5 + 0.00409 = 1.504" in lines


def test_solution_prints_exact_inputs_and_compact_saturated_derivative():
    assert (
        "R = 100.25 − 100.031 = 0.219"
        in extract_arithmetic_lines(
            nn.solve(make_single_neuron_problem([12.25], [8.1658], 0.0002, "identity", 100.25))
        )[2]
    )
    assert "f₁′(H₁) = sigmoid′(20) = 2.06×10⁻⁹" in extract_arithmetic_lines(
        nn.solve(make_single_neuron_problem([20], [1], None, "sigmoid", 0))
    )


def test_cancelling_net_input_is_exactly_zero_in_every_output():
    problem = make_single_neuron_problem([1, 1], [0.1, 0.2], -0.3, "relu", 1)
    solution, comparison = nn.solve(problem), nn.compare(problem)
    assert solution["h1"] == 0 == solution["delta1"] and "At the corner h = 0" in str(solution)
    assert comparison.ok and {(row.delta_method, row.autograd) for row in comparison.rows} == {
        (0, 0)
    }
    assert nn.grade(problem, {"h1": 0, "delta1": 0}).first_error is None
    assert all(
        map(calculator.is_equation_correct, extract_page_lines(nn.draw(problem, view="graph")))
    )


def test_long_sum_is_abbreviated_and_still_evaluates():
    sparse_solution = nn.solve(
        make_single_neuron_problem([0] * 15 + [2, 0, 3], np.arange(18), None, "tanh", 1)
    )
    assert "H₁ = 2 · 15 + 3 · 17 = 81" in extract_arithmetic_lines(
        sparse_solution
    ) and "are 0 are left out" in str(sparse_solution)
    dense_solution = nn.solve(
        make_single_neuron_problem(np.linspace(0, 1, 40), np.sin(np.arange(40)), 0.1, "tanh", 1)
    )
    assert extract_arithmetic_lines(dense_solution)[0].count("·") == 4 and all(
        map(calculator.is_equation_correct, extract_arithmetic_lines(dense_solution))
    )
    assert "X has 1×40 numbers, from 0 to 1." in str(dense_solution)
