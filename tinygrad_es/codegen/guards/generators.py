"""Random draws, detected as changes in the state of a generator."""

import random
from typing import Any

import numpy as np

NEW_GENERATOR = "a new generator"


def is_generator(item: Any) -> bool:
    generator_types = (
        np.random.Generator,
        np.random.RandomState,
        np.random.BitGenerator,
        np.random.SeedSequence,
        random.Random,
    )
    return isinstance(item, generator_types)


def is_entropy_source(item: Any) -> bool:
    """Return True for a callable that seeds a new generator from the operating system."""
    return callable(item) and getattr(item, "__name__", "") in ("urandom", "getrandom")


def _serialize_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    if isinstance(generator, np.random.SeedSequence):
        return generator.n_children_spawned
    if isinstance(generator, np.random.RandomState):
        return _flatten_state(generator.get_state(legacy=False))
    bit_generator = getattr(generator, "bit_generator", generator)
    spawn_count = getattr(bit_generator.seed_seq, "n_children_spawned", 0)
    return _flatten_state(bit_generator.state), spawn_count


def _flatten_state(state: Any) -> Any:
    if isinstance(state, dict):
        return [_flatten_state(value) for value in state.values()]
    return state.tobytes() if isinstance(state, np.ndarray) else state


class DrawDetector:
    """Tracks the state of some generators, starting with NumPy's and Python's global ones."""

    def __init__(self) -> None:
        self._states: dict[Any, tuple[str, Any]] = {}
        self._entropy_source: str | None = None
        self.add_generator(np.random.normal.__self__, "np.random")  # type: ignore[attr-defined]
        self.add_generator(random.random.__self__, "random")  # type: ignore[attr-defined]

    def add_generator(self, generator: Any, variable: str) -> None:
        self._states.setdefault(generator, (variable, _serialize_state(generator)))

    def __contains__(self, generator: Any) -> bool:
        return generator in self._states

    def add_entropy_source(self) -> None:
        self._entropy_source = NEW_GENERATOR

    def pop_draw(self) -> str | None:
        """Return the variable of a generator that was drawn from since the last call, if any."""
        source, self._entropy_source = self._entropy_source, None
        for generator, (variable, state) in self._states.items():
            if (current_state := _serialize_state(generator)) != state:
                self._states[generator] = variable, current_state
                source = f"`{variable}`"
        return source
