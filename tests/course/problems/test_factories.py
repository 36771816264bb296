"""Conversion of models and problems by `as_problem`."""

import pytest

import nn


def test_as_problem_names_model_arguments_passed_with_problem():
    with pytest.raises(TypeError, match=r"x=\[1, 2\], lr=0\.5.*only with a model"):
        nn.as_problem("example", [1, 2], lr=0.5)
