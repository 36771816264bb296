"""The increments that a program should compute, and those that it would with known mistakes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nn.backprop import Layer, Problem
from nn.backprop.problem import Array
from nn.course.problems.quantities import Quantity
from tinygrad_es.checking.graph import GradientEdge
from tinygrad_es.engine import Node
from tinygrad_es.ops.op import Value

from .mistakes import CodeMistake, Effect, RuleContext, build_mistake_catalog, list_update_mistakes
from .network_graph import Location, NetworkGraph

BATCH_MODES = ("mean", "sum", "online")
DW1 = Quantity("dw", 1)
_GRADIENT_NOT_RESET = CodeMistake("gradient_not_reset", "", ("accumulator",), "all")

# ΔW and ΔB, from the last layer to the first. ΔW is inputs × outputs, and ΔB is a vector.
type Increments = dict[Quantity, Array]


@dataclass
class _CombinedEffects:
    """The effects of some mistakes, by the stage of the step to which they apply."""

    overrides: dict[Location, Callable[..., Value]] = field(default_factory=dict)
    rules: dict[Location, Callable[..., Value]] = field(default_factory=dict)
    edge_factors: dict[Location, float] = field(default_factory=dict)
    update_factors: dict[Location, float] = field(default_factory=dict)

    def add_effect(self, location: Location, effect: Effect) -> None:
        _, target = location
        if callable(effect):
            (self.overrides if target.startswith("forward") else self.rules)[location] = effect
        else:
            factors = self.update_factors if target in ("weights", "bias") else self.edge_factors
            factors[location] = factors.get(location, 1.0) * effect


@dataclass(frozen=True, eq=False)
class ReferenceStep:
    """One step of gradient descent on a network, or one online pass over its examples.

    Attributes:
        problem: The network, the examples, the loss and the learning rate.
        batch: One of `BATCH_MODES`.
        returns: What the code under test gives: "gradients", "increments" or "weights".
        shared_biases: The numbers of the layers that have one bias for all their neurons.
        kink_derivative: f′(0) of a ReLU or a leaky ReLU, or None for its left derivative.
    """

    problem: Problem
    batch: str = "mean"
    returns: str = "weights"
    shared_biases: tuple[int, ...] = ()
    kink_derivative: float | None = None

    @property
    def is_online(self) -> bool:
        return self.batch == "online" and len(self.problem.x) > 1

    @property
    def lr(self) -> float:
        assert self.problem.lr
        return self.problem.lr

    @property
    def mean_count(self) -> int:
        """The number by which the sum over the examples is divided."""
        return len(self.problem.x) if self.batch == "mean" else 1

    @cached_property
    def cost(self) -> float:
        """The time of one `compute_increments`, in units of that for a very small network."""
        layers, m = self.problem.layers, len(self.problem.x)
        weight_count = sum(layer.w.size for layer in layers)
        update_cost = len(layers) / 2 + weight_count / 10_000
        return 2 * m * update_cost if self.is_online else update_cost + m * weight_count / 200_000

    @cached_property
    def graph(self) -> NetworkGraph:
        """The graph of the first update."""
        return self._record_graph(self._layers, slice(1 if self.is_online else None), {})

    @cached_property
    def catalog(self) -> dict[CodeMistake, dict[Location, Effect]]:
        update_mistakes = list_update_mistakes(self.lr, self.mean_count, self.returns)
        catalog = build_mistake_catalog(self.graph, update_mistakes, self.problem.update_biases)
        return catalog | ({_GRADIENT_NOT_RESET: {}} if self.is_online else {})

    @cached_property
    def distinct_mistakes(self) -> list[CodeMistake]:
        """The catalog, less each mistake whose scope gives the same locations as an earlier one."""
        mistakes: dict[Hashable, CodeMistake] = {}
        for mistake, effects in self.catalog.items():
            mistakes.setdefault((mistake.id, mistake.variant, frozenset(effects)), mistake)
        return list(mistakes.values())

    @cached_property
    def expected(self) -> Increments:
        return self.compute_increments()

    @np.errstate(all="ignore")
    def compute_increments(self, *mistakes: CodeMistake, skip_dw1: bool = False) -> Increments:
        """Return the total change of each parameter. A mistake not in `catalog` has no effect.

        With `skip_dw1`, a batch step omits ΔW₁, which is usually most of its cost.
        """
        effects = _CombinedEffects()
        for mistake in mistakes:
            for location, effect in self.catalog.get(mistake, {}).items():
                effects.add_effect(location, effect)
        if self.is_online:
            return self._run_online_pass(effects, _GRADIENT_NOT_RESET in mistakes)
        if effects.overrides:
            graph = self._record_graph(self._layers, slice(None), effects.overrides)
            return self._run_backward_pass(graph, effects, skip_dw1)
        return self._run_backward_pass(self.graph, effects, skip_dw1)

    @cached_property
    def _layers(self) -> list[Layer]:
        return [
            replace(layer, b=layer.b[:1])
            if layer.b is not None and t in self.shared_biases
            else layer
            for t, layer in enumerate(self.problem.layers, 1)
        ]

    @np.errstate(all="ignore")
    def _record_graph(
        self,
        layers: Sequence[Layer],
        rows: slice,
        overrides: Mapping[Location, Callable[..., Value]],
    ) -> NetworkGraph:
        x, y, loss = self.problem.x[rows], self.problem.y[rows], self.problem.loss
        return NetworkGraph(x, y, layers, loss, self.kink_derivative, overrides)

    def _run_backward_pass(
        self, graph: NetworkGraph, effects: _CombinedEffects, skip_dw1: bool = False
    ) -> Increments:
        locations = {graph.get_edge(*key): key for key in (*effects.rules, *effects.edge_factors)}
        shortcuts: dict[Node, list[GradientEdge]] = {}
        if skip_dw1:
            locations.pop(graph.get_edge(1, "weights"), None)
            shortcuts[graph.layers[1].product] = []

        def get_rate(location: Location) -> float:
            return self.lr / self.mean_count * effects.update_factors.get(location, 1.0)

        def compute_correction(edge: GradientEdge, g: Array) -> Value:
            t, target = location = locations[edge]
            change = None
            if rule := effects.rules.get(location):
                rate = get_rate((t, "bias" if target == "bias" else "weights"))
                change = rule(RuleContext(graph, t, edge, g, rate))
            if (factor := effects.edge_factors.get(location)) is None:
                return change
            return edge.propagate((factor - 1) * g) + (0 if change is None else factor * change)

        gradients, changes = graph.gradients, dict[Node, Array]()
        if locations:
            changes, _ = graph.compute_changes(
                gradients, list(locations), compute_correction, shortcuts
            )
        increments: Increments = {}
        for t, layer in reversed(graph.layers.items()):
            bias_rate = get_rate((t, "bias")) if self.problem.update_biases else 0.0
            for quantity, node, rate in (
                (Quantity("dw", t), layer.w, get_rate((t, "weights"))),
                (Quantity("db", t), layer.b, bias_rate),
            ):
                if node and not (skip_dw1 and quantity == DW1):
                    total = gradients[node] + changes[node] if node in changes else gradients[node]
                    increments[quantity] = rate * total
        return increments

    def _run_online_pass(self, effects: _CombinedEffects, accumulates: bool) -> Increments:
        layers, totals, previous = (
            self._layers,
            defaultdict[Quantity, Value](float),
            dict[Quantity, Array](),
        )
        for row in range(len(self.problem.x)):
            graph = self._record_graph(layers, slice(row, row + 1), effects.overrides)
            step = self._run_backward_pass(graph, effects)
            if accumulates:
                previous = step = {key: value + previous.get(key, 0) for key, value in step.items()}
            for quantity, increment in step.items():
                totals[quantity] += increment
            layers = [
                Layer(
                    layer.w + step[Quantity("dw", t)],
                    None if layer.b is None else layer.b + step[Quantity("db", t)],
                    layer.activation,
                )
                for t, layer in enumerate(layers, 1)
            ]
        return dict(totals)
