"""The properties of each activation, in one table keyed by name.

The numerical f and f′ are in `nn.backprop.functions`, which must stay independent of the engine.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from nn.backprop.functions import F_PRIME, F
from tinygrad_es.maths.formula import (
    EACH_ROW,
    ONE,
    TWO,
    Binary,
    Call,
    Cases,
    Constant,
    Formula,
    make_call,
    make_ratio,
    make_sum,
)
from tinygrad_es.ops import activations as ops
from tinygrad_es.ops.op import Op

_ZERO = Constant(0)


@dataclass(frozen=True)
class ActivationSpec:
    """The properties of one activation f, where a = f(h).

    Attributes:
        op: The engine's op, which makes f available in formula text.
        op_options: The keyword arguments of `op`.
        gate: For an f with no op, the name of the function g such that f(h) = h · g(h).
        definition: f(h) in elementary functions, which an exam statement prints.
        definition_order: The position of that definition in the statement.
        derivative_definition: f′(h) in elementary functions, printed beside the symbol f′.
        derivative_forms: Maps a and the call f′(h) to the equivalent formulas for f′. A
            solution uses the first, and the grader allows for the rounding of all.
        omitted_divisor: A constant divisor in f′ that students often omit.
        has_own_reason: Whether the catalog has the message `why_a_<name>`.
        has_own_derivative_reason: Whether the catalog has the message `why_slope_<name>`.
        is_piecewise: Whether f has one branch on each side of 0. An exam exercises both.
        has_dead_region: Whether f′ is 0 for all h ≤ 0.
        has_bipolar_targets: Whether an exam draws the targets of such an output from −1 and 1.
        saturation_threshold: The f′ below which a solution reports a neuron as saturated. It is
            a fifth of the maximum of f′.
        min_exam_derivative: The smallest f′ that an exam accepts in the output layer.
    """

    op: Op | None = None
    op_options: Mapping[str, float] = field(default_factory=dict)
    gate: str | None = None
    definition: Callable[[Formula], Formula] | None = None
    definition_order: int = 0
    derivative_definition: Callable[[Formula], Formula] | None = None
    derivative_forms: Callable[[Formula, Formula], list[Formula]] = lambda a, from_h: [from_h]
    omitted_divisor: int | None = None
    has_own_reason: bool = False
    has_own_derivative_reason: bool = False
    is_piecewise: bool = False
    has_dead_region: bool = False
    has_bipolar_targets: bool = False
    saturation_threshold: float | None = None
    min_exam_derivative: float | None = None


def apply_activation(name: str, h: Formula) -> Formula:
    return h if name == "identity" else make_call(name, F[name], h)


def apply_derivative(name: str, h: Formula) -> Formula:
    """Return the formula f′(h) for the activation `name`."""
    return ONE if name == "identity" else Call(name, F_PRIME[name], is_derivative=True, args=(h,))


def expand_softmax(h: Formula) -> Formula:
    return _make_exp(h) / make_sum(_make_exp(h), EACH_ROW)


def _make_exp(x: Formula) -> Formula:
    return make_call("exp", np.exp, x)


def _make_max(x: Formula, y: Formula) -> Formula:
    return make_call("max", np.maximum, x, y)


def _make_gelu_definition(h: Formula) -> Formula:
    erf = make_call("erf", np.vectorize(math.erf), h / make_call("sqrt", np.sqrt, TWO))
    return h * (ONE + erf) / TWO


def _make_piecewise_derivative(h: Formula, negative_branch: Formula) -> Formula:
    return Cases(args=(Binary(">", args=(h, _ZERO)), ONE, negative_branch))


# Messages that list the functions of formula text follow this order.
ACTIVATIONS: dict[str, ActivationSpec] = {
    "identity": ActivationSpec(has_own_reason=True),
    "sigmoid": ActivationSpec(
        op=ops.sigmoid,
        definition=lambda h: ONE / (ONE + _make_exp(-h)),
        definition_order=7,
        derivative_forms=lambda a, from_h: [a * (ONE - a), from_h],
        saturation_threshold=0.05,
        min_exam_derivative=0.1,
    ),
    "bipolar_sigmoid": ActivationSpec(
        op=ops.bipolar_sigmoid,
        definition=lambda h: TWO / (ONE + _make_exp(-h)) - ONE,
        definition_order=9,
        derivative_forms=lambda a, from_h: [make_ratio(ONE, 2) * (ONE - a**TWO), from_h],
        omitted_divisor=2,
        has_bipolar_targets=True,
        saturation_threshold=0.1,
        min_exam_derivative=0.15,
    ),
    "tanh": ActivationSpec(
        op=ops.tanh,
        definition=lambda h: (_make_exp(h) - _make_exp(-h)) / (_make_exp(h) + _make_exp(-h)),
        definition_order=8,
        derivative_forms=lambda a, from_h: [ONE - a**TWO, from_h],
        saturation_threshold=0.2,
        min_exam_derivative=0.2,
    ),
    "relu": ActivationSpec(
        op=ops.relu,
        definition=lambda h: _make_max(h, _ZERO),
        definition_order=1,
        derivative_definition=lambda h: _make_piecewise_derivative(h, _ZERO),
        has_own_reason=True,
        is_piecewise=True,
        has_dead_region=True,
    ),
    "softplus": ActivationSpec(
        op=ops.softplus,
        definition=lambda h: make_call("log", np.log, ONE + _make_exp(h)),
        definition_order=4,
        derivative_definition=lambda h: apply_activation("sigmoid", h),
    ),
    "leaky_relu": ActivationSpec(
        op=ops.leaky_relu_op,
        op_options={"slope": 0.01},
        definition=lambda h: _make_max(h, h / Constant(100)),
        definition_order=2,
        derivative_definition=lambda h: _make_piecewise_derivative(h, make_ratio(ONE, 100)),
        has_own_reason=True,
        is_piecewise=True,
    ),
    "elu": ActivationSpec(
        op=ops.elu_op,
        op_options={"alpha": 1.0},
        definition=lambda h: (
            _make_max(h, _ZERO) + make_call("min", np.minimum, _make_exp(h) - ONE, _ZERO)
        ),
        definition_order=3,
        derivative_definition=lambda h: _make_piecewise_derivative(h, _make_exp(h)),
        derivative_forms=lambda a, from_h: [
            from_h,
            make_call("min", lambda x: np.minimum(x, 1), a + ONE),
        ],
        has_own_reason=True,
        is_piecewise=True,
    ),
    "silu": ActivationSpec(
        gate="sigmoid",
        definition=lambda h: h / (ONE + _make_exp(-h)),
        definition_order=6,
        derivative_definition=lambda h: (
            apply_activation("sigmoid", h) * (ONE + h * apply_activation("sigmoid", -h))
        ),
    ),
    "gelu": ActivationSpec(
        gate="normal_cdf",
        definition=_make_gelu_definition,
        definition_order=5,
        has_own_derivative_reason=True,
    ),
    "softmax": ActivationSpec(has_own_reason=True),
}
