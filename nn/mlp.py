"""The multilayer perceptron, with tensors named as in the textbook."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_es import Tensor
from tinygrad_es.engine import TensorLike, is_recording
from tinygrad_es.ops.sampling import make_layer_generator

from .init import Seed
from .layers import ACTIVATIONS, Activation, Linear, Sequential
from .layers.activations import resolve_activation_name


class MLP(Sequential):
    """A multilayer perceptron: a Linear and an activation for each layer.

    Its tensors are named X, W1, B1, H1, A1, W2, and so on.

    Args:
        sizes: The number of inputs, then the number of neurons in each layer.
        activations: One name for each layer. A single name applies to the hidden layers, and
            leaves the last layer linear. Spanish names are accepted.
        bias: Whether the layers have a bias: one boolean, or one for each layer.
        init: "xavier", "he", "zero", "small" or "large". The default is "he" for the ReLU family,
            and otherwise "xavier".
        seed: The seed or generator for the initial weights.
        dtype: float32 or float64.

    Raises:
        ValueError: If `sizes` has fewer than two entries, `activations` has the wrong length, or
            the name of an activation or of `init` is unknown.
        TypeError: If `dtype` is neither float32 nor float64.

    Example:
        >>> MLP([3, 2, 1], activations=["elu", "sigmoid"], seed=0)([[1, 2, 3]]).name
        'A2'
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activations: Sequence[str] | str = "relu",
        *,
        bias: bool | Sequence[bool] = True,
        init: str | None = None,
        seed: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        depth = np.size(sizes) - 1
        if depth < 1:
            raise ValueError(
                "sizes must list the input size and each layer's size, as in [2, 16, 1]; "
                f"got {sizes}"
            )
        if isinstance(activations, str):
            activations = [activations] * (depth - 1) + ["identity"]
        has_bias = np.broadcast_to(bias, depth)
        if len(activations) != depth:
            raise ValueError(
                f"sizes={sizes} defines {depth} layers, but activations={activations} has "
                f"{len(activations)} names"
            )
        super().__init__()
        rng = make_layer_generator(seed)
        for t, name in enumerate(map(resolve_activation_name, activations)):
            activation = ACTIVATIONS[name]()
            scheme = init or activation.default_init
            layer = Linear(sizes[t], sizes[t + 1], has_bias[t], init=scheme, seed=rng, dtype=dtype)
            for parameter in layer.parameters():
                parameter.name = f"{parameter.name}{t + 1}"
            self.layers += [layer, activation]

    @classmethod
    def from_weights(
        cls,
        weights: Sequence[TensorLike],
        biases: Sequence[TensorLike | None] | None,
        activations: Sequence[str] | str,
    ) -> Self:
        """Build an MLP from copies of existing weights.

        Inside a transform such as `tg.grad`, the argument and its parts are used and not copied.

        Args:
            weights: One matrix of shape (inputs, outputs) for each layer.
            biases: One vector or None for each layer, or None for no biases.
            activations: As in `MLP`.

        Returns:
            The model.

        Raises:
            ValueError: If the lengths differ, or the shapes of consecutive layers do not match.

        Example:
            >>> MLP.from_weights([[[2], [3]]], [[1]], ["identity"]).predict([[1, 1]])
            array([[6.]])
        """
        matrices = [w.data if isinstance(w, Tensor) else Tensor(w).data for w in weights]
        biases = [None] * len(matrices) if biases is None else biases
        if len(biases) != len(matrices) or not matrices:
            raise ValueError(
                "weights and biases must have the same non-zero length, got "
                f"{len(matrices)} weight matrices and {len(biases)} biases"
            )
        for t, w in enumerate(matrices):
            if w.ndim != 2 or (t and len(w) != matrices[t - 1].shape[1]):
                detail = f", which does not follow W{t} {matrices[t - 1].shape}" if t else ""
                raise ValueError(
                    f"weights: W{t + 1} must be inputs × outputs but has shape {w.shape}{detail}"
                )
        sizes = [len(matrices[0]), *(w.shape[1] for w in matrices)]
        has_bias = [b is not None for b in biases]
        model = cls(sizes, activations, bias=has_bias, dtype=np.result_type(*matrices))
        for t, (w, b) in enumerate(zip(matrices, biases, strict=True)):
            _set_weight(model[2 * t], "weight", weights[t], w.shape)
            if b is not None:
                _set_weight(model[2 * t], "bias", b, (-1,))
        return model

    def forward(self, x: TensorLike) -> Tensor:
        """Return the output for the input `x`, naming each layer's tensors H1, A1, H2, ..."""
        output = x if isinstance(x, Tensor) else Tensor(x, name="X")
        t = 0
        for layer in self.layers:
            layer_input, output = output, layer(output)
            if isinstance(layer, Linear):
                t += 1
                output.name = f"H{t}"
            elif output is not layer_input and isinstance(layer, Activation):
                output.name = f"A{t}"  # an identity's A is its H, and keeps that name
        return output


def _set_weight(layer: Linear, name: str, value: TensorLike, shape: tuple[int, ...]) -> None:
    """Copy `value` into a parameter, or assign it if a copy would detach it from its graph."""
    if isinstance(value, Tensor) and not value.is_leaf and value.requires_grad and is_recording():
        setattr(layer, name, value.reshape(getattr(layer, name).shape))
    else:
        data = value.data if isinstance(value, Tensor) else value
        getattr(layer, name).data = np.reshape(data, shape)
