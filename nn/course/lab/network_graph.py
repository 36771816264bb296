"""A dense network's forward pass, recorded as a graph whose backward pass can be mutated."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from nn.backprop import Layer
from nn.backprop.functions import F_PRIME, KINKED, LINKS, F, get_squared_error_factor
from nn.backprop.problem import Array
from nn.course.problems.activations import ACTIVATIONS
from tinygrad_es.checking.graph import GradientEdge, Graph
from tinygrad_es.engine import Node
from tinygrad_es.ops import activations, elementwise, linalg
from tinygrad_es.ops.op import Op, Options, Value

# The edge of a layer that leads to its input, W, B or H; the edge from the loss to the output; a
# step of the forward pass; or the gradient accumulator of a pass over the examples.
type Target = Literal[
    "input", "weights", "bias", "activation", "loss",
    "forward_product", "forward_bias", "forward_activation", "accumulator",
]  # fmt: skip
type Location = tuple[int, Target]  # the layer number starts at 1

_KINK_TOLERANCE = 1e-7  # relative to the largest |h|: float32 may round such an h to either side
# The logarithm in a cross-entropy cancels the derivative of the output's activation.
_LINK_OPS = {name: Op(name, F[name], (lambda g, y, x: g,)) for name in LINKS.values()}


class RecordedLayer(NamedTuple):
    """The nodes of H = inputs · W + B and A = f(H)."""

    activation: str
    inputs: Node
    w: Node
    b: Node | None
    product: Node
    h: Node
    a: Node


def find_kinks(h: Array) -> Array:
    """Return a mask of the entries of `h` that are 0, up to rounding."""
    return np.asarray(abs(h) <= _KINK_TOLERANCE * abs(h).max())


@functools.lru_cache(64)
def make_activation_op(name: str, kink_derivative: float | None = None) -> tuple[Op, Options]:
    """Return the op of an activation and its options. `kink_derivative` replaces f′(0)."""
    if name == "softmax":
        return activations.softmax_op, {"axis": 1}
    spec = ACTIVATIONS[name]
    op = spec.op or Op(name, F[name], (lambda g, y, x: g * F_PRIME[name](x),), is_user_defined=True)
    if name not in KINKED or kink_derivative is None:
        return op, dict(spec.op_options)

    def apply_rule(g: Array, y: Array, x: Array, **options: Any) -> Value:
        return np.where(find_kinks(x), kink_derivative * g, op.rules[0](g, y, x, **options))

    return op.make_variant(rules=(apply_rule,)), dict(spec.op_options)


def get_loss_factor(loss: str, output_count: int) -> float:
    """Return the c for which c · (Y − Ŷ) is the error that enters the last layer."""
    if loss in LINKS:
        return 1 / output_count if loss == "bce" else 1.0
    return 2 * get_squared_error_factor(loss, output_count)


class NetworkGraph(Graph):
    """The graph of one batch. The loss gives the seed, so the gradient of each H is its δ.

    Args:
        x: The inputs, with one example in each row.
        y: The targets, likewise.
        layers: The parameters. A bias of shape (1,) is shared by the neurons of its layer.
        loss: The name of the loss.
        kink_derivative: f′(0) of a ReLU or a leaky ReLU, or None for its left derivative.
        overrides: Functions that replace steps of the forward pass. The backward pass keeps its
            rules, as hand-written code does.
    """

    def __init__(
        self,
        x: Array,
        y: Array,
        layers: Sequence[Layer],
        loss: str,
        kink_derivative: float | None,
        overrides: Mapping[Location, Callable[..., Array]],
    ) -> None:
        self.layers: dict[int, RecordedLayer] = {}
        self.depth, self.link = len(layers), LINKS.get(loss)
        h = a = Node(x)
        for t, layer in enumerate(layers, 1):
            inputs, w = a, Node(layer.w, True)
            b = None if layer.b is None else Node(layer.b, True)
            override = overrides.get((t, "forward_product"))
            value = override(h.value, a.value, w.value) if override else a.value @ w.value
            h = product = Node(value, True, linalg.matmul, (a, w), (a.value, w.value))
            if b:
                value = overrides.get((t, "forward_bias"), np.add)(value, b.value)
                h = Node(value, True, elementwise.add, (product, b), (product.value, b.value))
            op, options = make_activation_op(layer.activation, kink_derivative)
            if self.link and t == self.depth:
                op, options = _LINK_OPS[self.link], {}
            override = overrides.get((t, "forward_activation"))
            value = override(value) if override else op.forward(value, **options)
            a = Node(value, True, op, (h,), (h.value,), options)
            self.layers[t] = RecordedLayer(layer.activation, inputs, w, b, product, h, a)
        super().__init__([a])
        self.residual, self.loss_factor = y - a.value, get_loss_factor(loss, y.shape[1])
        self.gradients = self.compute_gradients(self.loss_factor * self.residual.ravel())

    def get_edge(self, t: int, target: Target) -> GradientEdge:
        layer = self.layers[t]
        node, input_index = {
            "input": (layer.product, 0),
            "weights": (layer.product, 1),
            "bias": (layer.h, 1),
            "activation": (layer.a, 0),
            "loss": (self.root, 0),
        }[target]
        return GradientEdge(node, node, input_index)
