"""Counting a classifier's correct predictions."""

import numpy as np

from tinygrad_es.ops.op import Array, Value

from .. import losses


def compute_correct_mask(loss: losses.Loss, output: Value, y: Value) -> Value:
    """Return one boolean for each prediction. The arguments are arrays or traced tensors."""
    if loss is losses.cross_entropy:
        return output.argmax(-1) == (y if y.ndim < output.ndim else y.argmax(-1))
    return (output > (0.5 if loss is losses.bce else 0)) == (y > 0.5)


def count_correct(loss: losses.Loss, output: Array, y: Array) -> int:
    return int(np.count_nonzero(compute_correct_mask(loss, output, y)))


def count_predictions(loss: losses.Loss, y: Array) -> int:
    """Count one prediction per example for `cross_entropy`, and otherwise one per output."""
    return len(y) if loss is losses.cross_entropy else y.size
