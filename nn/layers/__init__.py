"""The built-in layers, one module for each family."""

from ..module import Module
from .activations import (
    ACTIVATIONS,
    ELU,
    GELU,
    Activation,
    BipolarSigmoid,
    Identity,
    LeakyReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from .convolution import AvgPool2d, Conv2d, MaxPool2d
from .dropout import Dropout
from .embedding import Embedding
from .flatten import Flatten
from .linear import Linear
from .normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from .recurrent import LSTMCell, RNNCell
from .sequential import Sequential

# Add a new layer here, so that `nn.load` rebuilds it and a step compiles it by default.
LAYER_TYPES: tuple[type[Module], ...] = (
    AvgPool2d,
    BatchNorm1d,
    BatchNorm2d,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    LSTMCell,
    LayerNorm,
    Linear,
    MaxPool2d,
    RNNCell,
    Sequential,
    *ACTIVATIONS.values(),
)

__all__ = [
    "ACTIVATIONS",
    "ELU",
    "GELU",
    "LAYER_TYPES",
    "Activation",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BipolarSigmoid",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "RNNCell",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
]
