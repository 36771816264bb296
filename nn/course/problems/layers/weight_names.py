"""Parsing of a weight's name, as a user types it."""

import math
import re
import unicodedata

import numpy as np

from nn.course.errors import InputError
from nn.course.problems.keys import INDEX_PATTERN, format_entry_key, parse_entry_index

from .derivation import LayerDerivation
from .gradient_paths import BIAS, WeightRef
from .quantities import UpdateContext

# Such as w1[3,2], W₁[3; 2], w1(3, 2), or b2 where the layer has only one bias.
_NAME_PATTERN = re.compile(rf"([^\W\d_]+)_?(\d{{1,4}})(?:{INDEX_PATTERN})?")


def parse_weight_name(derivation: LayerDerivation, update: UpdateContext, name: str) -> WeightRef:
    text = "".join(unicodedata.normalize("NFKC", str(name)).lower().split())
    letters = derivation.notation.letters
    parameters = [quantity for quantity in derivation.input_quantities if quantity.layer]
    if match := _NAME_PATTERN.fullmatch(text):
        letter, layer = match[1], int(match[2])
        key_matches = [
            quantity
            for quantity in parameters
            if letter in (quantity.kind, quantity.role) and quantity.layer == layer
        ]
        letter_matches = [
            quantity
            for quantity in parameters
            if (letters[quantity.kind].lower(), quantity.layer) == (letter, layer)
        ]
        for quantity in key_matches or letter_matches:
            if index := parse_entry_index(match.groups()[2:], derivation.values[quantity].shape):
                if quantity.role == "b":
                    return WeightRef(derivation, update, layer, BIAS, index[1])
                return WeightRef(
                    derivation, update, layer, *derivation.notation.get_weight_index(*index)
                )
    valid_names = [
        _format_entry_names(quantity.key, derivation.values[quantity].shape[quantity.role == "b" :])
        for quantity in parameters
    ]
    raise InputError("unknown_weight", name=str(name)[:40], names=", ".join(valid_names))


def _format_entry_names(key: str, shape: tuple[int, ...]) -> str:
    """Return the entry names of a matrix. Above 12 entries, list only the first and the last."""
    names = (format_entry_key(key, index) for index in np.ndindex(shape))
    if math.prod(shape) <= 12:
        return ", ".join(names)
    return f"{next(names)} ... {key}[{','.join(map(str, shape))}]"
