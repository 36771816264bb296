"""Running a step over many batches, in a native loop where possible."""

from collections.abc import Iterator
from typing import Any

from tinygrad_es.ops.op import Array

from ..losses import CLASSIFICATION_LOSSES
from .accuracy import count_correct
from .data import take_rows
from .step import TrainingStep

# For consecutive steps: their losses and, for a classifier, their numbers of correct predictions.
type StepMetrics = tuple[list[float], list[Any]]


def run_batches(
    step: TrainingStep, x: Array, y: Array, batches: Array | int, later_step_count: int
) -> Iterator[StepMetrics]:
    """Take steps, and yield their metrics. The steps of one native loop are yielded together.

    Args:
        step: The step to take.
        x: All the inputs.
        y: All the targets.
        batches: A row of example indices for each step, or a number of full-batch steps.
        later_step_count: The steps planned after these, which count towards compiling natively.
    """
    is_full_batch = isinstance(batches, int)
    step_count = batches if isinstance(batches, int) else len(batches)
    is_classifier = step.loss in CLASSIFICATION_LOSSES
    index = 0
    while index < step_count:
        batch = x, y
        if not isinstance(batches, int):
            batch = take_rows(x, batches[index]), take_rows(y, batches[index])
        with step.lock:
            step.planned_step_count = step_count - index + later_step_count
            losses = [step(*batch)]
            program = step.program if step.eager.last_output is None else None  # if it ran
            output: Any = program.output if program else step.eager.last_output
            correct_counts = [count_correct(step.loss, output, batch[1])] if is_classifier else []
            index += 1
            if (
                program
                and program.native_step
                and index < step_count
                and program.can_loop(x, y, is_full_batch)
            ):
                length = min(step_count - index, program.max_loop_length)
                chunk = length if isinstance(batches, int) else batches[index : index + length]
                metrics = program.run_native_loop(step.optimizer, [x, y], chunk)
                losses += metrics[:, 0].tolist()
                correct_counts += metrics[:, 1].tolist() if is_classifier else []
                index += len(metrics)
        yield losses, correct_counts
