"""Layer problems with many online updates."""

import numpy as np
import pytest
from support.formula_problems import (
    parse_problem_text,
)

import nn


def test_adaline_with_70_updates_matches_delta_rule():
    x, y, w = np.linspace(-1, 1, 7), np.linspace(0, 2, 7) ** 2, 0.1
    text = f"x: {x[:, None].tolist()}\ny: {y.tolist()}\nlr: 0.1\nmode: online\nepochs: 10\n"
    for update_index in range(70):
        w += 0.1 * (y[update_index % 7] - w * x[update_index % 7]) * x[update_index % 7]
    layer_problem = parse_problem_text(text + "layers: [{w: [0.1], activation: lineal}]")
    assert (
        nn.solve(layer_problem)["w1_new@70"].item() == pytest.approx(w)
        and nn.compare(layer_problem).ok
    )
    assert nn.grade(layer_problem, {"w1_new@70": f"{w:.4f}"}).first_error is None
