"""Conversion of a model and its examples to a layer problem."""

from typing import Any

import numpy as np

from nn import losses
from nn.backprop import Layer, Problem
from nn.layers import ACTIVATIONS, Activation, Dropout, Linear, Sequential
from nn.mlp import MLP
from nn.module import Module, get_hyperparameters
from nn.training.data import as_examples, as_rows
from nn.utils.labels import check_row_labels
from tinygrad_es.engine import get_value

from .parser import LOSSES
from .validation import check_problem


def extract_layers(model: Module) -> tuple[Layer, ...]:
    """Return the layers of `model`, with their parameters in float64.

    Raise TypeError or ValueError if the δ method does not support `model`.
    """
    is_sequential = type(model).forward in (Sequential.forward, MLP.forward)
    if not (isinstance(model, Sequential) and is_sequential):
        raise TypeError(
            "the δ method requires model to be an MLP or a Sequential that does not override "
            f"forward(), got {type(model).__name__}"
        )
    layers: list[Layer] = []
    for module in model:
        if type(module) is Linear:
            weight, bias = (
                parameter if parameter is None else np.array(get_value(parameter), float)
                for parameter in (module.weight, module.bias)
            )
            assert weight is not None
            layers.append(Layer(weight, bias, "identity"))
        elif (
            isinstance(module, Activation)
            and type(module) in ACTIVATIONS.values()
            and get_hyperparameters(module) == get_hyperparameters(type(module)())
            and layers
            and layers[-1].activation == "identity"
        ):
            layers[-1] = Layer(layers[-1].w, layers[-1].b, module.name)
        elif not (type(module) is Dropout and not module.training):
            raise ValueError(
                f"model contains an unsupported layer, {module.describe_layer()}. The δ method "
                "requires Linear layers, each with at most one activation at its default settings, "
                "and any Dropout in eval mode."
            )
    expected_count = sum(1 + (layer.b is not None) for layer in layers)
    if expected_count != len(model.parameters()) or not layers:
        raise ValueError(
            "the δ method requires one or more Linear layers that share no parameters, but model "
            f"has {len(layers)} Linear layers with {len(model.parameters())} distinct parameters"
        )
    return tuple(layers)


def make_problem_from_model(model: Module, x: Any, y: Any, loss: Any, lr: float | None) -> Problem:
    """Return the problem of one update of `model` on the examples `x` with targets `y`."""
    if x is None or y is None:
        missing_name = "x" if x is None else "y"
        raise TypeError(
            f"{missing_name} is None, but a model needs examples and targets: pass x and y"
        )
    layers = extract_layers(model)
    input_count, output_count = len(layers[0].w), layers[-1].w.shape[1]
    loss_name = loss.__name__ if loss in losses.LOSSES.values() else loss or "half_sse"
    if loss_name == "bce_with_logits" and layers[-1].activation == "identity":
        loss_name = "bce"
    if loss_name not in LOSSES.values():
        raise ValueError(f"loss must be one of {sorted(set(LOSSES.values()))}, got {loss_name!r}")

    check_row_labels(x, y, "y")
    x, y = as_rows(x if np.ndim(x) else [x], "x"), as_rows(y if np.ndim(y) else [y], "y")
    if x.ndim == 1 and input_count > 1:  # one example
        x = x[None]
    if y.ndim == 1 and loss_name == "cross_entropy" and len(y) == len(x):
        y = losses.one_hot(y, output_count, "float64")
    x, y = as_examples(x, y if y.ndim > 1 else y[:, None] if output_count == 1 else y[None])
    if x.shape[1:] != (input_count,) or y.shape[1:] != (output_count,):
        raise ValueError(
            f"x has shape {x.shape} and y has shape {y.shape}, but model has "
            f"{input_count} inputs and {output_count} outputs"
        )
    return check_problem(
        Problem(x.astype(float), y.astype(float), layers, 1.0 if lr is None else lr, loss_name)
    )
