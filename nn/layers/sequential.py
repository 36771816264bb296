"""The container that applies layers in order."""

from collections.abc import Iterator, Mapping
from typing import Any

from tinygrad_es import Tensor
from tinygrad_es.engine import TensorLike, as_tensor

from ..module import Module


class Sequential(Module):
    """Apply layers in order. They can be iterated, sliced, and read or replaced by index.

    Args:
        *layers: The modules, from first to last.

    Raises:
        TypeError: If an argument is not a Module.

    Example:
        >>> import nn
        >>> model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))
        >>> len(model), model[0].weight.shape, model([[1, 2, 3]]).shape
        (3, (3, 4), (1, 1))
    """

    def __init__(self, *layers: Module) -> None:
        for layer in layers:
            if not isinstance(layer, Module):
                raise TypeError(
                    "each of layers must be a Module, as in Sequential(nn.Linear(2, 3), "
                    f"nn.ReLU(), ...); got {layer!r}"
                )
        self.layers = list(layers)

    def forward(self, x: TensorLike) -> Tensor:
        """Return the last layer's output for the input `x`."""
        x = as_tensor(x)
        for layer in self.layers:
            x = layer(x)
        return x

    def get_direct_members(self) -> Mapping[Any, Any]:
        return {**dict(enumerate(self.layers)), **super().get_direct_members(), "layers": None}

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __setitem__(self, index: int, layer: Module) -> None:
        self.layers[index] = layer

    def __iter__(self) -> Iterator[Module]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)
