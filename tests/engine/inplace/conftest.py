import pytest
from support.engine import enable_shortcuts

THRESHOLDS = {"default": None, "always buffered": (0, 1), "intermittently buffered": (1, 0.4)}


@pytest.fixture(params=THRESHOLDS)
def shortcut_mode(request, monkeypatch):
    """Thresholds that put these tests' small arrays on each side of every shortcut."""
    if thresholds := THRESHOLDS[request.param]:
        enable_shortcuts(monkeypatch, *thresholds)
