"""The direct method for one weight: every path to the loss, with the derivatives along it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, Literal, NamedTuple

import numpy as np

from nn.backprop import Problem, deltas
from nn.backprop.functions import F_PRIME, LINKS, get_squared_error_factor
from nn.backprop.problem import Array
from nn.course.problems.gradient_paths import (
    GradientPath,
    PathFactor,
    Perturbation,
    perturb_weight,
    search_largest_paths,
)
from nn.course.problems.keys import format_entry_key
from nn.course.problems.quantities import Quantity, QuantityKind
from tinygrad_es.maths.arithmetic import EntryIndex
from tinygrad_es.maths.formula import Derivative, Symbol

from .derivation import LayerDerivation
from .quantities import UpdateContext

BIAS: Final = "b"
WeightSource = int | Literal["b"]  # the index of a neuron of the previous layer, or the bias


@dataclass(frozen=True)
class WeightRef:
    """The weight or bias from `source` to neuron `target` of `layer`, in one update."""

    derivation: LayerDerivation
    update: UpdateContext
    layer: int
    source: WeightSource
    target: int

    def select_quantity(self, weight_kind: QuantityKind, bias_kind: QuantityKind) -> Quantity:
        return self.update(bias_kind if self.source == BIAS else weight_kind, self.layer)

    @property
    def old_value(self) -> Quantity:
        return self.select_quantity("w", "b")

    @property
    def gradient(self) -> Quantity:
        return self.select_quantity("grad_w", "grad_b")

    @property
    def increment(self) -> Quantity:
        return self.select_quantity("dw", "db")

    @property
    def new_value(self) -> Quantity:
        return self.select_quantity("w_new", "b_new")

    @property
    def entry(self) -> EntryIndex:
        """The index of this weight in its value, gradient and increment matrices."""
        if isinstance(self.source, str):
            return 0, self.target
        return self.derivation.notation.get_weight_index(self.source, self.target)

    @property
    def key(self) -> str:
        """The name that users type, such as `w1[3,2]` or `b2[1]`."""
        initial_quantity = replace(self, update=self.derivation.updates[0]).old_value
        index = self.entry[1:] if self.source == BIAS else self.entry
        return format_entry_key(initial_quantity.key, index)


def iterate_weights(
    derivation: LayerDerivation, update: UpdateContext, layer: int
) -> Iterator[WeightRef]:
    """Yield the weights of `layer` by target neuron, each neuron's bias after its weights."""
    input_count, neuron_count = derivation.sizes[layer - 1 : layer + 1]
    sources: list[WeightSource] = [*range(input_count)]
    if update("b", layer) in derivation.values:
        sources.append(BIAS)
    return (
        WeightRef(derivation, update, layer, source, target)
        for target in range(neuron_count)
        for source in sources
    )


class _Jacobian(NamedTuple):
    """The derivatives of one vector of the network with respect to the previous vector."""

    source: Quantity
    target: Quantity
    derivatives: Array  # one row per entry of `source`
    is_diagonal: bool = False  # if True, `derivatives` holds only the diagonal

    def get_row(self, source_index: int) -> dict[int, float]:
        derivatives = (
            {source_index: self.derivatives[source_index]}
            if self.is_diagonal
            else dict(enumerate(self.derivatives[source_index]))
        )
        return {target_index: float(derivative) for target_index, derivative in derivatives.items()}


@dataclass(frozen=True)
class LayerGradientPaths:
    """The paths from one weight to E, where E is the loss of one example and not the batch mean."""

    weight: WeightRef
    row: int  # the example's index within the update's batch

    @cached_property
    def problem(self) -> Problem:
        """The problem restricted to this example, with the weights from before the update."""
        derivation, update = self.weight.derivation, self.weight.update
        values, layers = derivation.values, []
        for layer_number, layer in enumerate(update.problem.layers, 1):
            bias = (
                None if layer.b is None else layer.bias_input * values[update("b", layer_number)][0]
            )
            layers.append(
                replace(
                    layer,
                    w=derivation.notation.convert_layout(values[update("w", layer_number)]),
                    b=bias,
                )
            )
        batch = update.problem.make_batch(update.number, tuple(layers))
        rows = [self.row]
        return replace(batch, x=batch.x[rows], y=batch.y[rows], l2=batch.l2 / len(batch.x))

    def get_example_row(self, quantity: Quantity) -> Array:
        row: Array = self.weight.derivation.values[quantity][self.row]
        return row

    def get_symbol(self, quantity: Quantity, column: int = 0) -> Symbol:
        derivation = self.weight.derivation
        if quantity.kind != "loss":
            return derivation.get_entry_symbol(quantity, (self.row, column))
        is_batched = derivation.problem.batch_size > 1
        return (
            derivation.get_symbol(quantity).at((self.row,))
            if is_batched
            else derivation.get_symbol(quantity)
        )

    @property
    def key(self) -> str:
        return self.weight.key

    @property
    def loss_symbol(self) -> Symbol:
        return self.get_symbol(self.weight.update("loss"))

    @property
    def weight_symbol(self) -> Symbol:
        return self.weight.derivation.get_entry_symbol(self.weight.old_value, self.weight.entry)

    @cached_property
    def first_factor(self) -> PathFactor:
        """∂h/∂w, which is the input that the weight multiplies."""
        weight, update = self.weight, self.weight.update
        symbol = Derivative(
            args=(self.get_symbol(update("h", weight.layer), weight.target), self.weight_symbol)
        )
        if isinstance(weight.source, str):
            return PathFactor(symbol, float(update.problem.layers[weight.layer - 1].bias_input))
        return PathFactor(
            symbol,
            float(self.get_example_row(update("a", weight.layer - 1))[weight.source]),
            weight.layer == 1,
        )

    @cached_property
    def jacobians(self) -> list[_Jacobian]:
        """The Jacobians from the H of the weight's layer to the loss, in forward order."""
        update, problem, jacobians = self.weight.update, self.problem, list[_Jacobian]()
        last_layer, loss = len(problem.layers), update("loss")
        for t in range(self.weight.layer, last_layer + 1):
            h, a, activation = update("h", t), update("a", t), problem.layers[t - 1].activation
            if t == last_layer and problem.loss in LINKS:  # the loss's logarithm cancels f′
                return [
                    *jacobians,
                    _Jacobian(
                        h,
                        loss,
                        -deltas.compute_output_delta(problem, self.get_example_row(h)[None]).T,
                    ),
                ]
            if activation == "softmax":  # each output depends on every h
                probabilities = self.get_example_row(a)
                jacobians.append(
                    _Jacobian(h, a, np.diag(probabilities) - np.outer(probabilities, probabilities))
                )
            else:
                jacobians.append(
                    _Jacobian(h, a, F_PRIME[activation](self.get_example_row(h)), is_diagonal=True)
                )
            if t < last_layer:
                jacobians.append(_Jacobian(a, update("h", t + 1), problem.layers[t].w))
        factor = -2 * get_squared_error_factor(problem.loss, problem.sizes[-1])
        return [
            *jacobians,
            _Jacobian(a, loss, factor * self.get_example_row(update("residual"))[:, None]),
        ]

    @cached_property
    def penalty(self) -> GradientPath | None:
        """The direct path through the L2 penalty, if the weight has one."""
        weight = self.weight
        if not self.problem.l2 or weight.source == BIAS:
            return None
        derivative = self.problem.l2 * weight.derivation.values[weight.old_value][weight.entry]
        symbol = Derivative(args=(Symbol("L2"), self.weight_symbol))
        return GradientPath([PathFactor(symbol, float(derivative))], [])

    @cached_property
    def path_count(self) -> int:
        """The number of paths through the network, excluding `penalty`."""
        widths = (
            1 if jacobian.is_diagonal else jacobian.derivatives.shape[1]
            for jacobian in self.jacobians
        )
        return int(np.prod(list(widths), dtype=object))

    @cached_property
    def net_input_gradient(self) -> float:
        """∂E/∂h: the sum over all paths of the product of every factor except the first."""
        gradient = np.ones(1)
        for jacobian in reversed(self.jacobians):
            gradient = (
                jacobian.derivatives * gradient
                if jacobian.is_diagonal
                else jacobian.derivatives @ gradient
            )
        return float(gradient[self.weight.target])

    @property
    def gradient(self) -> float:
        network_term = self.first_factor.value * self.net_input_gradient
        return network_term + (self.penalty.product if self.penalty else 0) + 0.0

    def find_largest_paths(self, max_count: int) -> list[GradientPath]:
        """Return the `max_count` paths of largest magnitude, ordered top to bottom as drawn."""
        max_products = [np.ones(1)]
        for jacobian in reversed(self.jacobians):
            magnitudes = abs(jacobian.derivatives) * max_products[0]
            max_products.insert(0, magnitudes if jacobian.is_diagonal else magnitudes.max(1))

        def get_successors(node: tuple[int, int]) -> dict[tuple[int, int], float]:
            depth, index = node  # entry `index` of the vector after `depth` Jacobians
            derivatives = (
                self.jacobians[depth].get_row(index) if depth < len(self.jacobians) else {}
            )
            return {
                (depth + 1, next_index): derivative
                for next_index, derivative in derivatives.items()
            }

        start_node = (0, self.weight.target)
        node_paths = search_largest_paths(
            start_node, get_successors, lambda node: max_products[node[0]][node[1]], max_count
        )
        return [
            self._make_path([index for _, index in node_path]) for node_path in sorted(node_paths)
        ]

    def _make_path(self, entry_indices: list[int]) -> GradientPath:
        factors, neurons = [self.first_factor], []
        for jacobian, (i, j) in zip(self.jacobians, itertools.pairwise(entry_indices), strict=True):
            symbol = Derivative(
                args=(self.get_symbol(jacobian.target, j), self.get_symbol(jacobian.source, i))
            )
            derivative = (
                jacobian.derivatives[i] if jacobian.is_diagonal else jacobian.derivatives[i, j]
            )
            is_exact = jacobian.target.kind == "h" and self.weight.update.number == 1
            factors.append(PathFactor(symbol, float(derivative), is_exact))
            neurons.append((jacobian.source.layer, i))
        return GradientPath(factors, list(dict.fromkeys(neurons)))

    @cached_property
    def perturbation(self) -> Perturbation:
        return perturb_weight(self.gradient, self._compute_perturbed_loss)

    def _compute_perturbed_loss(self, step: float) -> float:
        weight, layers = self.weight, list(self.problem.layers)
        layer = layers[weight.layer - 1]
        if isinstance(weight.source, str):
            bias = np.array(layer.b, float)
            bias[weight.target] += step * self.first_factor.value
            layers[weight.layer - 1] = replace(layer, b=bias)
        else:
            matrix = np.array(layer.w, float)
            matrix[weight.source, weight.target] += step
            layers[weight.layer - 1] = replace(layer, w=matrix)
        return deltas.compute_loss(replace(self.problem, layers=tuple(layers)))
