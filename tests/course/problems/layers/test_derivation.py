"""The values and formulas of a derivation, against published exercises and PyTorch."""

import importlib.util
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import calculator
from support.course_problems import load_course_problem
from support.printed_lines import (
    extract_page_lines,
    generate_course_problems,
)
from support.printed_values import assert_matches_printed
from support.published import COURSES
from support.random_problems import (
    generate_problems,
    randomize_options,
)

import nn
from nn.course.problems.kinds import build_derivation
from tinygrad_es.maths.printing import TextPrinter


@pytest.mark.parametrize("name", COURSES)
def test_solve_reproduces_published_exercise(name):
    problem, published_answers = load_course_problem(name), COURSES[name][1]
    assert_matches_printed(
        nn.solve(problem), published_answers, 0.51 if name != "negnevitsky" else 1
    )
    grade = nn.grade(problem, published_answers)
    assert {verdict.status for verdict in grade.verdicts} == {"right"} and not grade.notes
    assert len(grade.verdicts) == len(published_answers) and nn.compare(problem).ok


def solve_with_pytorch(problem):
    """Return the losses, deltas, gradients and new weights of every update, by solution key."""
    import torch
    from torch.nn import functional

    extra_activations = {
        "identity": lambda h: h,
        "bipolar_sigmoid": lambda h: 2 * torch.sigmoid(h) - 1,
        "softmax": lambda h: h.softmax(1),
    }
    parameters = {}
    for t, layer in enumerate(problem.layers, 1):
        parameters[f"w{t}"] = torch.tensor(layer.w, requires_grad=True)
        if layer.b is not None:
            key, b = (f"theta{t}", -layer.b) if layer.has_threshold else (f"b{t}", layer.b)
            parameters[key] = torch.tensor(b, requires_grad=True)
    trainable_parameters = [
        tensor for key, tensor in parameters.items() if problem.update_biases or key[0] == "w"
    ]
    optimizer, results = torch.optim.SGD(trainable_parameters, problem.lr, problem.momentum), {}
    batches = [[i] for i in range(len(problem.x))] if problem.mode == "online" else [slice(None)]
    for update_number, batch_rows in enumerate(batches * problem.epochs, 1):
        a, y, net_inputs = (
            torch.tensor(problem.x[batch_rows]),
            torch.tensor(problem.y[batch_rows]),
            [],
        )
        for t, layer in enumerate(problem.layers, 1):
            net_inputs.append(
                a @ parameters[f"w{t}"]
                + parameters.get(f"b{t}", 0)
                - parameters.get(f"theta{t}", 0)
            )
            net_inputs[-1].retain_grad()
            a = (extra_activations.get(layer.activation) or getattr(functional, layer.activation))(
                net_inputs[-1]
            )
        m, bce = len(y), functional.binary_cross_entropy_with_logits
        loss = {
            "half_sse": functional.mse_loss(a, y, reduction="sum") / 2 / m,
            "sse": functional.mse_loss(a, y, reduction="sum") / m,
            "mse": functional.mse_loss(a, y),
            "bce": bce(net_inputs[-1], y),
            "bce_sum": bce(net_inputs[-1], y, reduction="sum") / m,
            "cross_entropy": functional.cross_entropy(net_inputs[-1], y),
        }[problem.loss]
        loss = loss + problem.l2 / (2 * m) * sum(
            tensor.square().sum() for key, tensor in parameters.items() if key[0] == "w"
        )
        for tensor in parameters.values():
            tensor.grad = None
        loss.backward()
        optimizer.step()
        update_results = {"loss": loss}
        for t, h in enumerate(net_inputs, 1):
            update_results[f"delta{t}"] = h.grad * (m if problem.delta_sign == "plus" else -m)
        for key, tensor in parameters.items():
            is_transposed = key[0] == "w" and problem.w_layout == "outputs_by_inputs"
            update_results[f"grad_{key}"], update_results[f"{key}_new"] = (
                value.T if is_transposed else value for value in (tensor.grad, tensor)
            )
        results |= {
            key + (f"@{update_number}" if update_number > 1 else ""): tensor.detach().numpy().copy()
            for key, tensor in update_results.items()
        }
    return results


@settings(max_examples=120)
@given(generate_problems(depth=3, width=3), st.integers(0, 2**32))
def test_solve_and_compare_match_pytorch_at_every_update(require_dependency, problem, seed):
    require_dependency(importlib.util.find_spec("torch"), "PyTorch")
    problem = randomize_options(replace(problem, lr=0.1), np.random.default_rng(seed))
    solution, expected = nn.solve(problem), solve_with_pytorch(problem)
    for key, value in expected.items():
        assert_allclose(np.ravel(solution[key]), value.ravel(), 1e-10, 1e-10, err_msg=key)
    comparison = nn.compare(problem)
    assert comparison.ok and comparison.max_error < 1e-10
    assert {row.source_quantity.update for row in comparison.rows} == set(
        range(1, problem.update_count + 1)
    )
    for row in comparison.rows:  # each method must equal the solution's value
        assert row.delta_method == pytest.approx(solution[row.quantity][row.index], abs=1e-12)
        assert row.kink or row.finite_differences == pytest.approx(row.delta_method, abs=1e-6)


@settings(max_examples=60)
@given(generate_course_problems())
def test_symbolic_formulas_evaluate_to_step_values(problem):
    derivation = build_derivation(problem)
    variables = {
        TextPrinter()(derivation.get_entry_symbol(quantity)): value.item()
        if quantity.kind in ("lr", "momentum", "l2")
        else value
        for quantity, value in derivation.values.items()
    }
    for quantity, step in derivation.steps.items():
        # Keep each row sum as a column, so that it broadcasts as the printed formula implies.
        text = re.sub(
            r"sum of each row\((.*)\)\)$",
            r"column(sum of each row(\1)))",
            TextPrinter()(step.function_definition or step.formula),
        )
        actual = calculator.evaluate_expression(
            text.replace("softmax(", "softmax of each row("), variables
        )
        if np.isfinite(actual).all():
            assert_allclose(
                np.broadcast_to(
                    actual, variables[TextPrinter()(derivation.get_entry_symbol(quantity))].shape
                ),
                derivation.values[quantity],
                1e-4,
                1e-9,
                err_msg=text,
            )


def test_gradient_steps_are_shown_and_graded_only_if_asked():
    default_problem, problem_with_ask = (
        load_course_problem("mazur"),
        load_course_problem("mazur", "ask: [grad_w2, dw2]"),
    )
    assert "∂E/∂W" not in str(nn.solve(default_problem)) and "grad" not in nn.answer_template(
        default_problem
    )
    assert nn.grade(default_problem, COURSES["mazur"][1]).score == 0
    assert nn.grade(problem_with_ask, COURSES["mazur"][1]).score == 1 / 8
    assert "∂E/∂W₂[1,1] = −0.5933 · (−0.1385) = 0.0822" in str(nn.solve(problem_with_ask))
    assert "grad_w2" in {row.quantity for row in nn.compare(problem_with_ask).rows}
    assert "∂E/∂W₂[1,1]" in str(extract_page_lines(nn.draw(problem_with_ask)))
