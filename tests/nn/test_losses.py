"""The built-in losses."""

import numpy as np
import pytest

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_cross_entropy_error_suggests_flattening_sequences():
    with pytest.raises(ValueError, match=r"logits\.reshape\(-1, 5\)"):
        nn.cross_entropy(np.zeros((2, 3, 5)), np.zeros((2, 3), int))
