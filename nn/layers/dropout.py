"""Dropout regularisation."""

from tinygrad_es import Tensor
from tinygrad_es.engine import TensorLike, as_tensor
from tinygrad_es.ops.sampling import make_layer_generator, random_like

from ..init import Seed
from ..module import Module


class Dropout(Module):
    """In train mode, zero each element with probability `p` and divide the rest by 1 − `p`.

    Args:
        p: The probability of zeroing an element.
        seed: The seed or generator for the masks.

    Raises:
        ValueError: If `p` is not in [0, 1).

    Example:
        >>> layer = Dropout(0.5, seed=0)
        >>> layer([1, 1, 1, 1]).data
        array([2., 0., 0., 0.])
        >>> layer.eval()([1, 1, 1, 1]).data
        array([1., 1., 1., 1.])
    """

    hyperparameter_names = ("p",)
    has_train_mode = True

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        if not 0 <= p < 1:
            raise ValueError(f"the dropout probability p must be at least 0 and below 1, not {p}")
        self.p, self.rng = float(p), make_layer_generator(seed)

    def forward(self, x: TensorLike) -> Tensor:
        """Return `x` times a new random mask, or `x` unchanged in eval mode."""
        x = as_tensor(x)
        if not self.training:
            return x
        is_retained = random_like(x, rng=self.rng) >= self.p
        mask: TensorLike = is_retained * x.dtype.type(1 / (1 - self.p))
        return x * mask

    def describe_layer(self) -> str:
        return f"Dropout({self.p})"
