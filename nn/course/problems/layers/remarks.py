"""Remarks on a solution: saturated or dead neurons, fixed biases, and the change in the loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nn.backprop import Problem
from nn.course.problems.activations import ACTIVATIONS
from nn.course.problems.worked_lines import LineBuilder
from tinygrad_es.locale import Message
from tinygrad_es.maths.formula import Binary, Constant, Numeral, Symbol, make_equation
from tinygrad_es.maths.numbers import count_distinguishing_figures

from .derivation import LayerDerivation
from .notation import Notation
from .quantities import UpdateContext

MAX_LISTED_NEURONS = 8


def describe_update(update: UpdateContext) -> Message:
    """Return the title of `update`: its number, and its example if it is online."""
    message_key = "update_on_example" if update.is_online else "update_of"
    return Message(
        message_key,
        k=update.number,
        n=update.problem.update_count,
        e=update.problem.get_batch_rows(update.number).stop,
    )


def describe_fixed_biases(problem: Problem) -> Message:
    letters, layers = Notation.from_problem(problem).letters, problem.layers
    kinds = {"theta" if layer.has_threshold else "b" for layer in layers if layer.b is not None}
    increments = [Symbol("Δ" + letters[kind]) for kind in sorted(kinds or {"b"})]
    return Message("thresholds_fixed" if kinds == {"theta"} else "biases_fixed", db=increments)


def describe_neurons(derivation: LayerDerivation, update: UpdateContext) -> Iterator[Message]:
    notation, values = derivation.notation, derivation.values
    h, zero = notation.get_neuron_symbol("h"), Constant(0)
    placeholders = {
        "slope": Symbol(notation.letters["slope"], mark="′", of=h),
        "delta": notation.get_neuron_symbol("delta"),
        "negative": Binary("≤", args=(h, zero)),
        "corner": make_equation(h, zero),
    }
    for layer_number, layer in enumerate(derivation.problem.layers, 1):
        masks: dict[str, Any] = {}
        activation_spec = ACTIVATIONS[layer.activation]
        if (
            activation_spec.saturation_threshold
            and update("slope", layer_number) in derivation.steps
        ):
            masks["saturated"] = (
                values[update("slope", layer_number)] < activation_spec.saturation_threshold
            ).all(0)
        if activation_spec.has_dead_region:
            can_weights_change = update.has_momentum or derivation.problem.l2
            masks["dead_but_moving" if can_weights_change else "dead"] = (
                values[update("h", layer_number)] <= 0
            ).all(0)
        if update("h", layer_number) in derivation.kinks:
            masks["at_kink"] = derivation.kinks[update("h", layer_number)]
        for condition, mask in masks.items():
            neuron_numbers = [str(index + 1) for index in np.flatnonzero(mask)]
            if len(neuron_numbers) > MAX_LISTED_NEURONS:
                neuron_numbers[MAX_LISTED_NEURONS:] = ["..."]
            if neuron_numbers:
                yield Message(
                    f"remark_{condition}", t=layer_number, neurons=neuron_numbers, **placeholders
                )


def describe_loss_change(
    line_builder: LineBuilder[LayerDerivation], update: UpdateContext
) -> Message:
    if update.problem.lr is None:
        return Message("remark_no_rate")
    values, digits = line_builder.derivation.values, line_builder.digits
    loss_before, loss_after = values[update("loss")].item(), values[update("loss", 0, True)].item()
    if abs(loss_after - loss_before) <= 1e-12 * loss_before:
        return Message("remark_same", before=Numeral.from_value(loss_before, digits))
    figures = count_distinguishing_figures(loss_before, loss_after, digits)
    message_key = "remark_fell"
    if loss_after > loss_before:
        message_key = "remark_rose_with_momentum" if update.has_momentum else "remark_rose"
    return Message(
        message_key,
        before=Numeral.from_value(loss_before, figures),
        after=Numeral.from_value(loss_after, figures),
    )
