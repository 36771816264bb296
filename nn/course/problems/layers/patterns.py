"""The pattern of an exam that is specified by its layer sizes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nn.backprop import Layer, Problem
from nn.course.errors import InputError
from nn.course.problems.yaml_fields import YamlField

from .limits import check_exam_size
from .parser import LOSSES, parse_activation

DEFAULT_HIDDEN_ACTIVATION = "tanh"


def make_template_problem(
    sizes: Sequence[int], activations: Sequence[str] | None, has_bias: bool, loss: str
) -> Problem:
    """Return a problem with these layer `sizes`, whose values and learning rate are all 0."""
    layer_count, loss = len(sizes) - 1, YamlField(loss, 0).parse_choice("loss", LOSSES)
    check_exam_size(sizes, 1)
    output_activation = "softmax" if loss == "cross_entropy" else "sigmoid"
    activations = activations or [
        *[DEFAULT_HIDDEN_ACTIVATION] * (layer_count - 1),
        output_activation,
    ]
    if loss == "cross_entropy" and sizes[-1] == 1:
        raise InputError("exam_classes")
    if len(activations) != layer_count:
        raise InputError("exam_activations", n=len(activations), layers=layer_count)
    layers = [
        Layer(
            np.zeros(shape),
            np.zeros(shape[1]) if has_bias else None,
            parse_activation(YamlField(activation_name, 0)),
        )
        for shape, activation_name in zip(pairwise(sizes), activations, strict=True)
    ]
    return Problem(np.zeros((1, sizes[0])), np.zeros((1, sizes[-1])), tuple(layers), 0, loss)
