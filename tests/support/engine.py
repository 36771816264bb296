"""Helpers for the engine's tests."""

import tinygrad_es as tg
from tinygrad_es.engine import shortcuts
from tinygrad_es.ops import sparse_gradient


def make_leaf(value, name=None):
    return tg.Tensor(value, requires_grad=True, name=name)


def enable_shortcuts(monkeypatch, small_write_count, small_write_fraction):
    """Lower the thresholds, so that the shortcuts for large tensors apply to small ones."""
    monkeypatch.setattr(shortcuts, "LARGE_TENSOR_SIZE", 0)
    monkeypatch.setattr(shortcuts, "SMALL_WRITE_COUNT", small_write_count)
    monkeypatch.setattr(shortcuts, "SMALL_WRITE_FRACTION", small_write_fraction)
    monkeypatch.setattr(shortcuts, "TINY_ARRAY_SIZE", small_write_count)
    monkeypatch.setattr(sparse_gradient, "MAX_SEPARATE_TERMS", small_write_count)
