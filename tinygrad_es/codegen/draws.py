"""The random draws of a trace. They are undone when a run is discarded, so a retry repeats them."""

from typing import Any

from ..ops.sampling import random_like
from .trace import Trace


class RandomDraws:
    def __init__(self, trace: Trace) -> None:
        self._draws = [
            (instruction.options["rng"], instruction.value.size)
            for instruction in trace.instructions
            if instruction.op is random_like
        ]

    def __len__(self) -> int:
        return len(self._draws)

    def get_states(self) -> list[Any]:
        return [rng.bit_generator.state for rng, _ in self._draws]

    def restore_states(self, states: list[Any], run_count: int = 0) -> None:
        """Reset the generators to `states`, and then advance them by `run_count` runs."""
        for (rng, _), state in zip(self._draws, states, strict=True):
            rng.bit_generator.state = state
        for rng, size in self._draws * run_count:
            rng.random(size)


def find_random_draws(trace: Trace) -> RandomDraws | None:
    """Return None if `trace` has no draws, since None is the cheapest value to test each run."""
    return RandomDraws(trace) or None
