"""Finding consecutive repetitions in a sequence, such as the iterations of a loop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_PERIOD = 1000
# A few short repetitions, such as the four gates of an LSTM, are clearer side by side.
MIN_COUNT, MIN_OP_COUNT = 5, 30


class Repetition(NamedTuple):
    """A range in which each item equals the one `period` later. It may end with a partial copy."""

    start: int
    stop: int
    period: int


def find_repetitions(signatures: Sequence[int], op_counts: Sequence[int]) -> list[Repetition]:
    """Return disjoint repetitions in order, preferring those that cover the most ops."""
    items, op_totals = np.array(signatures), np.cumsum([0, *op_counts])

    def is_significant(start: np.ndarray | int, stop: np.ndarray | int, period: int) -> np.ndarray:
        count = (stop - start) // period
        op_count = op_totals[start + count * period] - op_totals[start]
        return np.asarray((count >= MIN_COUNT) | ((count >= 2) & (op_count >= MIN_OP_COUNT)))

    candidates = []
    for period in range(1, min(len(items) // 2, MAX_PERIOD) + 1):
        matches = np.concatenate([[False], items[period:] == items[:-period], [False]])
        boundaries = np.flatnonzero(matches[1:] != matches[:-1])
        starts, stops = boundaries[::2], boundaries[1::2] + period
        selected = is_significant(starts, stops, period)
        for start, stop in zip(starts[selected].tolist(), stops[selected].tolist(), strict=True):
            candidates.append(Repetition(start, stop, period))
    candidates.sort(key=lambda run: (op_totals[run.start] - op_totals[run.stop], run.period))
    is_free, repetitions = np.ones(len(items), bool), []
    for start, stop, period in candidates:
        # Earlier choices are larger, so they can overlap only the ends of this one.
        if len(free_indices := start + np.flatnonzero(is_free[start:stop])):
            start, stop = int(free_indices[0]), int(free_indices[-1]) + 1
            if len(free_indices) == stop - start and is_significant(start, stop, period):
                is_free[start:stop] = False
                repetitions.append(Repetition(start, stop, period))
    return sorted(repetitions)
