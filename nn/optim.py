"""Optimisers. Each is one pure function, `update`, with PyTorch's arithmetic."""

import copy
import math
import sys
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.engine import (
    assign_values,
    clear_gradients,
    describe_node,
    handle_float_errors,
    is_all_finite,
    iterate_trainable_leaves,
    node_of,
)
from tinygrad_es.ops.op import Array, Value

# WebAssembly has no floating-point flags, so there `np.errstate` raises nothing.
_OVERFLOW_IS_SILENT = sys.platform in ("emscripten", "wasi")


class Momentum(NamedTuple):
    velocity: Array


class Moments(NamedTuple):
    steps: int
    mean: Array  # of the gradient
    square: Array  # the mean of its square


type ParameterState = Momentum | Moments | None  # None until a step needs one


class StateOwner(Protocol):
    def copy_states(self) -> dict[Tensor, ParameterState]: ...


class OptimizerStates(MutableMapping[Tensor, ParameterState]):
    """The state of each parameter. A value read from this mapping is never mutated afterwards.

    While a compiled step is training, the state is in its arrays and it is the `owner`. Any other
    access first copies the state back, and ends that ownership.
    """

    def __init__(self, states: Any = ()) -> None:
        self._states: dict[Tensor, ParameterState] = dict(states)
        self.owner: StateOwner | None = None

    def synchronize(self) -> dict[Tensor, ParameterState]:
        """Return the up-to-date states, copying them back from `owner` if there is one."""
        if self.owner:
            self._states.update(self.owner.copy_states())
            self.owner = None
        return self._states

    def __getitem__(self, parameter: Tensor) -> ParameterState:
        return self.synchronize()[parameter]

    def __setitem__(self, parameter: Tensor, state: ParameterState) -> None:
        self.synchronize()[parameter] = state

    def __delitem__(self, parameter: Tensor) -> None:
        del self.synchronize()[parameter]

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.synchronize())

    def __len__(self) -> int:
        return len(self.synchronize())

    def copy(self) -> dict[Tensor, ParameterState]:
        return dict(self.synchronize())

    def __reduce__(self) -> tuple[Any, ...]:
        return OptimizerStates, (self.synchronize(),)

    def __repr__(self) -> str:
        return repr(self.synchronize())


def _check_hyperparameter(name: str, value: float, upper_bound: float = math.inf) -> float:
    if not 0 <= value < upper_bound:
        limit = "finite" if upper_bound == math.inf else f"below {upper_bound}"
        raise ValueError(f"{name} must be at least 0 and {limit}, not {value}")
    return float(value)


def _make_scalar_array(value: float, dtype: np.dtype[Any]) -> Array:
    """Return a 0-d array: NumPy multiplies by one in half the time of a Python number."""
    return np.array(value if abs(value) <= np.finfo(dtype).max else value * math.inf, dtype)


class Optimizer:
    """The base class of optimisers. It holds the parameters and their states."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)
        if not tensors or not all(isinstance(item, Tensor) and item.is_leaf for item in tensors):
            raise ValueError(
                "parameters must be one or more leaf tensors, such as model.parameters(); "
                f"got {tensors!r:.80}"
            )
        self.parameters = tuple(dict.fromkeys(tensors))
        self.lr = lr
        self.weight_decay = _check_hyperparameter("weight_decay", weight_decay)
        self.state = OptimizerStates()
        self.program_cache: Any = None  # set by `fit`, so that the next `fit` reuses it
        self.coefficient_cache: dict[np.dtype[Any], Any] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "lr":
            value = _check_hyperparameter("lr", value)
        elif name in ("state", "betas"):
            value = OptimizerStates(value) if name == "state" else tuple(value)
        super().__setattr__(name, value)
        vars(self)["coefficient_cache"] = {}  # any attribute may affect them

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"program_cache": None, "coefficient_cache": {}}

    def get_coefficients(self, dtype: np.dtype[Any]) -> Any:
        """Return the named tuple of scalars that `update` reads. None marks a disabled term.

        It is stored in `coefficient_cache`, which is replaced whenever an attribute is set.
        """
        if dtype not in self.coefficient_cache:
            self.coefficient_cache[dtype] = self._compute_coefficients(dtype)
        return self.coefficient_cache[dtype]

    def _compute_coefficients(self, dtype: np.dtype[Any]) -> Any:
        raise NotImplementedError

    def copy_with_coefficients(self, dtype: np.dtype[Any], coefficients: Any) -> Self:
        """Return a shallow copy. With traced `coefficients`, one trace fits any learning rate."""
        clone = copy.copy(self)
        vars(clone)["coefficient_cache"] = {dtype: coefficients}
        return clone

    def update(self, w: Array, g: Array, state: ParameterState) -> tuple[Array, ParameterState]:
        """Return the new weights and state, computed elementwise. Never mutate the arguments."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None.

        Example:
            >>> w = Tensor(1.0, requires_grad=True)
            >>> (w * w).backward()
            >>> SGD([w], lr=0.1).zero_grad()
            >>> w.grad is None
            True
        """
        clear_gradients(self.parameters)

    @handle_float_errors(all="raise", under="ignore")
    def step(self) -> None:
        """Update every parameter that has a gradient. After an error, none has changed.

        Raises:
            RuntimeError: If no parameter has a gradient.
            FloatingPointError: If an update is not finite.

        Example:
            >>> w = Tensor(1.0, requires_grad=True)
            >>> (w * w).backward()
            >>> SGD([w], lr=0.25).step()
            >>> w.item()
            0.5
        """
        new_values, new_states, current_states = [], {}, self.state.synchronize()
        for parameter, w, g in iterate_trainable_leaves(self.parameters):
            try:
                state = current_states.get(parameter) if current_states else None
                w, state = self.update(w, g, state)
                if _OVERFLOW_IS_SILENT and not is_all_finite([w, *map(np.asarray, state or ())]):
                    raise FloatingPointError
            except FloatingPointError:
                raise FloatingPointError(
                    f"the update of {describe_node(node_of(parameter))} is not finite, so "
                    f"nothing was changed; lower the learning rate (lr={self.lr})"
                ) from None
            new_values.append((parameter, w))
            if state:
                new_states[parameter] = state
        if not new_values and all(parameter.grad is None for parameter in self.parameters):
            raise RuntimeError(
                "no parameter has a gradient. Call loss.backward() before step(), and pass the "
                "parameters of the model being trained to the optimiser."
            )
        try:
            assign_values(new_values)
            current_states.update(new_states)
        except KeyboardInterrupt:  # finish first, so that Ctrl-C never leaves a partial update
            assign_values(new_values)
            current_states.update(new_states)
            raise


class SGDCoefficients(NamedTuple):
    minus_lr: Value
    decay: Value | None
    momentum: Value | None


class SGD(Optimizer):
    """Stochastic gradient descent with optional momentum, using PyTorch's arithmetic.

    Args:
        parameters: The leaf tensors to update, such as `model.parameters()`.
        lr: The learning rate. The attribute `lr` can be set between steps.
        momentum: The fraction of the previous velocity that is retained, in [0, 1).
        weight_decay: The L2 coefficient: this times a weight is added to its gradient.

    Raises:
        ValueError: If `parameters` is empty or has a non-leaf, or a hyperparameter is out of range.

    Example:
        >>> w = Tensor(1.0, requires_grad=True)
        >>> optimizer = SGD([w], lr=0.1, momentum=0.9)
        >>> (w * w).backward()
        >>> optimizer.step()
        >>> w.item()
        0.8
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, momentum: float = 0, weight_decay: float = 0
    ) -> None:
        super().__init__(parameters, lr, weight_decay)
        self.momentum = _check_hyperparameter("momentum", momentum, upper_bound=1)

    def _compute_coefficients(self, dtype: np.dtype[Any]) -> SGDCoefficients:
        optional_terms = (
            _make_scalar_array(value, dtype) if value else None
            for value in (self.weight_decay, self.momentum)
        )
        return SGDCoefficients(_make_scalar_array(-self.lr, dtype), *optional_terms)

    def update(self, w: Array, g: Array, state: ParameterState) -> tuple[Array, ParameterState]:
        coefficients = self.coefficient_cache.get(g.dtype) or self.get_coefficients(g.dtype)
        minus_lr, decay, momentum = coefficients
        if decay is not None:
            g = g + decay * w
        if momentum is not None:
            g = momentum * state.velocity + g if isinstance(state, Momentum) else g.copy()
            state = Momentum(g)
        return g * minus_lr + w, state


class AdamCoefficients(NamedTuple):
    # These multiply arrays, so they have the weights' dtype.
    decay: Value | None
    old_mean: Value
    new_mean: Value
    old_square: Value
    new_square: Value
    # These are float64.
    lr: Value
    beta1: Value
    beta2: Value
    eps: Value


class Adam(Optimizer):
    """Adam: steps scaled by running means of the gradient and its square, as in PyTorch.

    Args:
        parameters: The leaf tensors to update, such as `model.parameters()`.
        lr: The learning rate. The attribute `lr` can be set between steps.
        betas: The decay rates of the two running means, each in [0, 1).
        eps: A term added to the denominator for numerical stability.
        weight_decay: The L2 coefficient: this times a weight is added to its gradient.

    Raises:
        ValueError: If `parameters` is empty or has a non-leaf, or a hyperparameter is out of range.

    Example:
        >>> w = Tensor(1.0, requires_grad=True)
        >>> optimizer = Adam([w], lr=0.1)
        >>> (w * w).backward()
        >>> optimizer.step()
        >>> round(w.item(), 6)
        0.9
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(parameters, lr, weight_decay)
        self.betas = (
            _check_hyperparameter("betas[0]", betas[0], 1),
            _check_hyperparameter("betas[1]", betas[1], 1),
        )
        self.eps = _check_hyperparameter("eps", eps)

    def _compute_coefficients(self, dtype: np.dtype[Any]) -> AdamCoefficients:
        beta1, beta2 = map(float, self.betas)
        decay = _make_scalar_array(self.weight_decay, dtype) if self.weight_decay else None
        averaging_weights = [
            _make_scalar_array(value, dtype) for value in (beta1, 1 - beta1, beta2, 1 - beta2)
        ]
        return AdamCoefficients._make(
            [decay, *averaging_weights, self.lr, beta1, beta2, float(self.eps)]
        )

    def update(self, w: Array, g: Array, state: ParameterState) -> tuple[Array, ParameterState]:
        coefficients: AdamCoefficients = self.get_coefficients(g.dtype)
        if coefficients.decay is not None:
            g = g + coefficients.decay * w
        if not isinstance(state, Moments):
            state = Moments(0, np.zeros_like(g), np.zeros_like(g))
        t: Any = state.steps + 1
        mean = coefficients.old_mean * state.mean + coefficients.new_mean * g
        square = coefficients.old_square * state.square + coefficients.new_square * (g * g)
        bias_correction = (1 - coefficients.beta2**t) ** 0.5
        step_size = coefficients.lr * bias_correction / (1 - coefficients.beta1**t)
        eps = coefficients.eps * bias_correction
        if isinstance(t, Tensor):  # traced; only a Python number adopts the dtype of `w`
            step_size, eps = step_size.astype(g.dtype), eps.astype(g.dtype)
        new_w = w - step_size * mean / (np.sqrt(square) + eps)
        return new_w, Moments(t, mean, square)
