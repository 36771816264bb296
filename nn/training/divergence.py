"""The error that `fit` raises for a loss or gradient that is not finite."""

import numpy as np

from tinygrad_es.engine import NonFiniteGradientError, diagnose_value, node_of
from tinygrad_es.origins import OriginRecorder
from tinygrad_es.source_lines import describe_frame

from ..losses import InfiniteLossError
from .data import copy_batch
from .step import TrainingStep


def make_divergence_error(
    step: TrainingStep, epoch: int, cause: Exception, has_updated: bool
) -> FloatingPointError:
    """Return the error for `fit`. It mentions the learning rate only if that can be the cause."""
    origin, is_overflow = _find_origin(step, cause)
    if origin and not (is_overflow and has_updated):
        summary = f"training stopped in epoch {epoch}. {origin}"
    else:
        is_saturated = isinstance(cause, InfiniteLossError)
        advice = "nn.bce_with_logits and no last sigmoid" if is_saturated else "scale the data"
        summary = (
            f"training diverged in epoch {epoch}. Try a learning rate below "
            f"{step.optimizer.lr}, or {advice}. {origin}"
        )
    return FloatingPointError(f"{summary.strip()} The model keeps its last finite weights.")


def _find_origin(step: TrainingStep, cause: Exception) -> tuple[str, bool]:
    """Return a description of the failing op, with the user's line, and whether it overflowed."""
    diagnosis = cause.diagnosis if isinstance(cause, NonFiniteGradientError) else None
    if isinstance(cause, InfiniteLossError) or step.eager.last_batch is None:
        return "", True
    recorder = OriginRecorder()  # nodes do not store their lines, so the batch is run again
    batch = map(copy_batch, step.eager.last_batch)
    (_, loss), _ = step.eager.buffers.call_isolated(
        lambda: recorder.run(step.eager.forward, *batch)
    )
    try:
        loss.backward()
        if not (diagnosis or np.isfinite(loss.item())):
            diagnosis = diagnose_value(node_of(loss))
    except NonFiniteGradientError as error:
        diagnosis = error.diagnosis
    if diagnosis is None:
        return "", True
    origins = recorder.find_origins([diagnosis.node] if diagnosis.node else [])
    location = "".join(f"See {describe_frame(x.list_frames()[-1])}. " for x in origins.values())
    return location + diagnosis.message, diagnosis.is_overflow
