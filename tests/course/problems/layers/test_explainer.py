"""The explanation of one weight's gradient as a sum over paths."""

import math
from dataclasses import replace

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
from support.random_problems import LOSS_NAMES, make_random_problem

import nn
from nn import backprop
from nn.backprop.functions import F
from nn.course.problems.layers.autograd import record_loss
from tinygrad_es.engine import node_of, topological_order


def compute_autograd_gradients(problem):
    return {node.name: node.grad for node in topological_order(node_of(record_loss(problem)))}


def iterate_weights(problem):
    """Yield each weight's name, tensor name, index in the tensor and sign (−1 for a threshold)."""
    for layer_number, layer in enumerate(problem.layers, 1):
        for source, target in np.ndindex(layer.w.shape):
            row, column = (
                (source, target) if problem.w_layout == "inputs_by_outputs" else (target, source)
            )
            yield (
                f"w{layer_number}[{row + 1},{column + 1}]",
                f"W{layer_number}",
                (source, target),
                1,
            )
        for target in range(0 if layer.b is None else len(layer.b)):
            yield (
                f"b{layer_number}[{target + 1}]",
                f"B{layer_number}",
                target,
                -1 if layer.has_threshold else 1,
            )


def sum_path_products(explanation):
    paths = explanation.as_dict()["paths"]
    return sum(math.prod(factor["value"] for factor in path["factors"]) for path in paths)


@pytest.mark.parametrize("loss", LOSS_NAMES)
@pytest.mark.parametrize("activation", F)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_path_products_sum_to_autograd_gradient(activation, loss, seed):
    problem = make_random_problem([2, 2, 3, 2], [activation] * 3, loss, 1, seed)
    gradients = compute_autograd_gradients(problem)
    for name, tensor_name, index, _ in list(iterate_weights(problem))[seed % 3 :: 3]:
        explanation = nn.explain(problem, name)
        assert sum_path_products(explanation) == pytest.approx(
            gradients[tensor_name][index], abs=1e-12
        )
        assert explanation.gradient == pytest.approx(gradients[tensor_name][index], abs=1e-12)


@settings(max_examples=60)
@given(generate_course_problems(), st.data())
def test_example_gradients_average_to_update_gradient(problem, data):
    solutions = list(backprop.deltas.updates(problem))
    update_number = data.draw(st.integers(1, len(solutions)))
    name, tensor_name, index, sign = data.draw(st.sampled_from(list(iterate_weights(problem))))
    batch = solutions[update_number - 1].problem
    # The reference has ordinary biases and the default layout, so it shares no convention code.
    layers = tuple(replace(layer, has_threshold=False) for layer in batch.layers)
    reference_problem = backprop.Problem(batch.x, batch.y, layers, loss=batch.loss, l2=batch.l2)
    examples = range(len(batch.x)) if problem.mode == "batch" else [None]
    example_gradients = [
        sum_path_products(nn.explain(problem, name, example=example, update=update_number))
        for example in examples
    ]
    assert np.mean(example_gradients) == pytest.approx(
        sign * compute_autograd_gradients(reference_problem)[tensor_name][index], 1e-7, 1e-10
    )


@settings(max_examples=60)
@given(
    generate_course_problems(),
    st.sampled_from([1, 3, 3, 6]),
    st.sampled_from(["en", "es"]),
    st.data(),
)
def test_explanation_equations_evaluate_to_printed_results(problem, digits, lang, data):
    name = data.draw(st.sampled_from(list(iterate_weights(problem))))[0]
    explanation = nn.explain(problem, name, digits=digits, lang=lang)
    for lines in (extract_arithmetic_lines(explanation), extract_page_lines(explanation.page())):
        assert len(lines) >= 6 and all(map(calculator.is_equation_correct, lines))


def test_perturbation_matches_actual_loss_change():
    problem = nn.load_problem("exercise-2")
    perturbation, (first_layer, last_layer) = (
        nn.explain(problem, "w1[1,1]").as_dict()["nudge"],
        problem.layers,
    )
    weights = first_layer.w.copy()
    weights[0, 0] += perturbation["step"]
    perturbed_problem = replace(problem, layers=(replace(first_layer, w=weights), last_layer))
    assert perturbation["actual"] == pytest.approx(
        record_loss(perturbed_problem).item() - record_loss(problem).item()
    )
    assert perturbation["predicted"] == pytest.approx(perturbation["actual"], rel=0.05)


def test_explanation_shows_largest_paths_and_aggregates_remainder():
    small_explanation = nn.explain(
        make_random_problem([2, 3, 3, 3], ["tanh"] * 3, "mse", 1, 0), "w1[1,1]"
    )
    magnitudes = sorted(abs(path["product"]) for path in small_explanation.as_dict()["paths"])
    printed_magnitudes = [
        abs(calculator.evaluate_expression(line.split(" = ")[-1]))
        for line in extract_arithmetic_lines(small_explanation)[1:5]
    ]
    assert len(magnitudes) == 9 and sorted(printed_magnitudes) == pytest.approx(
        magnitudes[-4:], rel=0.01
    )

    problem = make_random_problem([8] * 13, ["tanh"] * 12, "mse", 1, 0)
    large_explanation = nn.explain(problem, "w1[1,1]")
    assert f"1 of {8**11:,}" in str(large_explanation) and len(str(large_explanation)) < 8000
    assert sum_path_products(large_explanation) == pytest.approx(
        compute_autograd_gradients(problem)["W1"][0, 0]
    )


@pytest.mark.parametrize("name", ["w1[3,2]", "W1[3, 2]", "W₁[3;2]", " w_1(3,2) ", "w1[3][2]"])
def test_explain_accepts_weight_name_variants(name):
    assert nn.explain("example", name).as_dict()["weight"] == "w1[3,2]"
