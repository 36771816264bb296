"""The progress bar."""

import importlib.util
import sys

import pytest
from support.training import fit_model, make_mlp

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_progress_bar_appears_in_terminal(monkeypatch, capsys):
    monkeypatch.setattr(nn.training.progress, "DELAY_SECONDS", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    fit_model(make_mlp())
    assert "epoch 5" in capsys.readouterr().out


def test_progress_bar_appears_in_notebook_without_widgets(require_dependency):
    require_dependency(importlib.util.find_spec("nbclient"), "nbclient")
    import nbclient
    from nbformat import v4

    code = """import nn
nn.training.progress.DELAY_SECONDS = 0
m = nn.MLP([1, 1])
_ = nn.fit(m, [1, 2], [1, 2], loss=nn.mse, optimizer=nn.SGD(m.parameters(), 0.1), epochs=5)"""
    [output] = nbclient.execute(v4.new_notebook(cells=[v4.new_code_cell(code)])).cells[0].outputs
    assert '<progress value="5" max="5"></progress> epoch 5' in output.data["text/html"]
