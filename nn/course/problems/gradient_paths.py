"""Gradients as sums over paths in any graph, with a path search and a finite-difference check."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tinygrad_es.maths.formula import Formula, Symbol

PERTURBATION_STEPS = (0.01, 0.001, 1e-4, 1e-5, 1e-6)  # tried in order
PREDICTION_TOLERANCE = 0.05  # between the actual and the predicted change of the loss, relative


class PathFactor(NamedTuple):
    """The local derivative along one edge of a path."""

    name: Formula
    value: float
    is_exact: bool = False  # it comes from the statement, and is printed without rounding


class GradientPath(NamedTuple):
    factors: list[PathFactor]
    nodes: Sequence[Any]  # the neurons or variables on the path

    @property
    def product(self) -> float:
        return math.prod(factor.value for factor in self.factors)


class Perturbation(NamedTuple):
    step: float  # added to the weight
    predicted_change: float  # of the loss
    loss_before: float
    loss_after: float

    @property
    def actual_change(self) -> float:
        return self.loss_after - self.loss_before

    @property
    def is_close(self) -> bool:
        return abs(self.actual_change - self.predicted_change) <= PREDICTION_TOLERANCE * abs(
            self.predicted_change
        )


class GradientPaths(Protocol):
    """All the paths from one weight to the loss."""

    @property
    def key(self) -> str:
        """The weight's name in user input, such as `w1[3,2]`."""

    @property
    def weight_symbol(self) -> Symbol: ...

    @property
    def loss_symbol(self) -> Symbol: ...

    @property
    def gradient(self) -> float:
        """The sum of the products of all the paths, including `penalty`."""

    @property
    def path_count(self) -> int:
        """The number of paths, excluding `penalty`."""

    @property
    def penalty(self) -> GradientPath | None:
        """The direct path through a regularisation term, if there is one."""

    @property
    def perturbation(self) -> Perturbation:
        """A finite-difference check of `gradient`."""

    def find_largest_paths(self, max_count: int, /) -> list[GradientPath]:
        """Return the paths whose products have the largest magnitudes."""


def perturb_weight(
    gradient: float, compute_perturbed_loss: Callable[[float], float]
) -> Perturbation:
    """Return the largest perturbation whose change of loss matches `gradient`, or else the first.

    Steps are negative only if no positive step gives a finite loss.
    """
    loss_before, steps = (
        compute_perturbed_loss(0),
        (*PERTURBATION_STEPS, *(-step for step in PERTURBATION_STEPS)),
    )
    candidates = (
        Perturbation(step, step * gradient, loss_before, compute_perturbed_loss(step))
        for step in steps
    )
    finite_candidates = (
        candidate for candidate in candidates if math.isfinite(candidate.loss_after)
    )
    first_finite = next(finite_candidates, Perturbation(0, 0, loss_before, loss_before))
    same_direction = (
        candidate
        for candidate in itertools.chain([first_finite], finite_candidates)
        if candidate.step * first_finite.step > 0
    )
    return next((candidate for candidate in same_direction if candidate.is_close), first_finite)


def search_largest_paths[Vertex: Hashable](
    start: Vertex,
    get_successors: Callable[[Vertex], Mapping[Vertex, float]],
    get_max_product: Callable[[Vertex], float],
    max_count: int,
) -> list[list[Vertex]]:
    """Return up to `max_count` paths from `start` to a sink, by decreasing product magnitude.

    `get_successors` maps each successor of a vertex to the local derivative of that edge.
    `get_max_product` gives the largest product from a vertex to a sink, which prunes the search.
    """
    tie_breaker = itertools.count()
    heap = [(0.0, 0, next(tie_breaker), 1.0, [start])]
    paths: list[list[Vertex]] = []
    while heap and len(paths) < max_count:
        *_, magnitude, path = heapq.heappop(heap)
        if not (successors := get_successors(path[-1])):
            paths.append(path)
        for successor, derivative in successors.items():
            next_magnitude = magnitude * abs(derivative)
            # Rounding creates ties, which the longest path wins, so the search finishes sooner.
            upper_bound = float(f"{next_magnitude * get_max_product(successor):.9e}")
            heapq.heappush(
                heap,
                (-upper_bound, -len(path), next(tie_breaker), next_magnitude, [*path, successor]),
            )
    return paths
