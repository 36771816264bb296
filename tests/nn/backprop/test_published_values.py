"""The δ method and autograd reproduce published values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.printed_values import assert_matches_printed
from support.published import BOOK, EXACT, MAZUR, UDACITY

import nn
import tinygrad_es as tg


def test_solve_matches_textbook_example():
    solution = nn.solve("example")
    assert_matches_printed(solution, {key: BOOK[key] for key in BOOK if key != "w2_new"}, 0.5)
    assert np.trunc(1000 * solution["w2_new"]).tolist() == [
        [-428],
        [269],
    ]  # the book truncates these
    assert solution["b1_new"].tolist() == [1.6, 0.8]


@pytest.mark.parametrize("name", EXACT)
def test_solve_matches_exact_values_of_bundled_problems(name):
    assert_matches_printed(nn.solve(name), EXACT[name], 0.5)


@pytest.mark.parametrize(("text", "printed"), [MAZUR, UDACITY])
def test_solve_matches_published_updates(text, printed, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    solution = nn.solve(tmp_path / "p.yaml")
    assert_matches_printed(
        solution, {key: printed[key] for key in printed if key != "loss_after"}, 1
    )
    if "loss_after" in printed:  # Mazur carries nine decimals from step to step
        assert solution["loss_after"] == pytest.approx(float(printed["loss_after"]), abs=2e-7)


@pytest.mark.parametrize(
    ("x", "w", "b", "activation", "a", "grad_x", "grad_w", "tolerance"),
    [
        (
            [-1, -2],
            [2, -3],
            -3,
            "sigmoid",
            0.73,
            [0.39, -0.59],
            [-0.2, -0.39],
            5e-3,
        ),  # Stanford's CS231n notes
        (
            [2, 0],
            [-3, 1],
            6.881373587019543,
            "tanh",
            0.7071067,
            [-1.5000004, 0.5000001],
            [1.0000003, 0],
            1e-6,
        ),  # Karpathy's micrograd lecture
    ],
)
def test_autograd_matches_published_neuron_gradients(
    x, w, b, activation, a, grad_x, grad_w, tolerance
):
    model, x = (
        nn.MLP.from_weights([np.c_[w]], [[b]], [activation]),
        tg.Tensor([x], requires_grad=True),
    )
    output = model(x)
    output.backward()
    weight, bias = model.parameters()
    actual = [output.item(), *x.grad[0], *weight.grad[:, 0], bias.grad[0] * x.data[0, 0]]
    assert_allclose(actual, [a, *grad_x, *grad_w, grad_w[0]], rtol=0, atol=tolerance)
