"""The dropout layer."""

import numpy as np
import pytest

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_dropout_preserves_mean_and_is_disabled_in_eval_mode():
    layer, ones = nn.Dropout(0.25, seed=0), np.ones(40_000, np.float32)
    output = layer(ones).data
    assert output.dtype == np.float32 and (output == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert output.mean() == pytest.approx(1, abs=0.02) and (layer.eval()(ones).data == 1).all()
