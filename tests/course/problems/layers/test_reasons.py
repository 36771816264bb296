"""The chain rule expansions that accompany the steps of a solution."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from support import calculator
from support.printed_lines import extract_arithmetic_lines
from support.random_problems import generate_problems

import nn
from nn.backprop.functions import LINKS, F

SYMBOL_PATTERN = r"[A-Z][₀-₉]*(?:\[[\d,]+\])?"


SUBSCRIPTS_TO_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")


def parse_entry_index(name, shape):
    """Return the index of the entry `name`, which omits the axes of length 1."""
    indices = [int(digits) - 1 for digits in re.findall(r"\d+", name.partition("[")[2])]
    if len(indices) == len(shape):
        return tuple(indices)
    return tuple(indices.pop(0) if size > 1 else 0 for size in shape)


def run_perturbed_forward(problem, perturbed_name="", step=0.0):
    """Return every quantity by printed name, with `step` added to the entry `perturbed_name`."""
    values, a = {}, problem.x

    def record_quantity(name, value):
        values[name] = np.array(np.atleast_2d(value), float)
        if perturbed_name.partition("[")[0].translate(SUBSCRIPTS_TO_DIGITS) == name:
            values[name][parse_entry_index(perturbed_name, values[name].shape)] += step
        return values[name]

    for t, layer in enumerate(problem.layers, 1):
        b = 0 if layer.b is None else record_quantity(f"B{t}", layer.b)
        h = record_quantity(f"H{t}", a @ record_quantity(f"W{t}", layer.w) + b)
        a = record_quantity(f"A{t}", F[layer.activation](h))
    values["E"] = np.array([[getattr(nn, problem.loss)(a, problem.y).item()]])
    return values


@settings(max_examples=40)
@given(generate_problems(depth=3, width=3).filter(lambda problem: problem.loss not in LINKS))
def test_chain_rule_expansions_match_finite_differences(problem):
    def format_finite_difference(match):
        key = match[1].partition("[")[0].translate(SUBSCRIPTS_TO_DIGITS)
        difference = (
            run_perturbed_forward(problem, match[2], 1e-6)[key]
            - run_perturbed_forward(problem, match[2], -1e-6)[key]
        )
        return f"({difference[parse_entry_index(match[1], difference.shape)] / 2e-6:.12f})".replace(
            "-", "−"
        )

    solution = nn.solve(problem, digits=8)
    results = {
        line.split(" = ")[0]: line.split(" = ")[-1] for line in extract_arithmetic_lines(solution)
    }
    chains = re.findall(r"(?m)^  (\S+) = ([^=\n]*∂[^=\n]*)", str(solution))
    assert len(chains) >= 2 * len(problem.layers)
    for name, chain in chains:
        expression = re.sub(
            f"∂({SYMBOL_PATTERN})/∂({SYMBOL_PATTERN})", format_finite_difference, chain.strip()
        )
        if "..." not in chain:
            actual = calculator.evaluate_expression(expression, {"η": problem.lr})
            assert actual == pytest.approx(
                calculator.evaluate_expression(results[name]), abs=1e-7
            ), chain


def test_no_reasons_option_preserves_arithmetic(cli):
    assert "∂A₁[1]/∂H₁[1]" in cli("solve", "example")[1]
    assert "∂A₁" not in cli("solve", "example", "--no-reasons")[1]
    assert extract_arithmetic_lines(nn.solve("example", reasons=False)) == extract_arithmetic_lines(
        nn.solve("example")
    )
