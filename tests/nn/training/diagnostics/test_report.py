"""The report in a terminal, in a notebook and as a figure."""

import sys

import pytest
from support.training_cases import TUNING_CASES

import nn


class Named(nn.Module):
    def __init__(self):
        self.layers = {r"<b>$\oops$": nn.MLP([1, 2, 1], init="zero")}

    def forward(self, x):
        return next(iter(self.layers.values()))(x)


def test_layer_name_stays_text_in_html_and_in_its_plot():
    html = nn.check_training(Named(), [1, 2], [1, 4], nn.mse)._repr_html_()
    assert r"layers.&lt;b&gt;$\oops$.0" in html
    assert "<b>$" not in html
    assert "<img" in html


def test_numbers_near_overflow_can_be_shown():
    model = nn.MLP([1, 4, 1], seed=0)
    report = nn.check_training(model, [1e150], [0], nn.mse, nn.SGD(model.parameters(), 0.1))
    assert "<img" in report._repr_html_()


def test_report_works_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    report = nn.check_training(*TUNING_CASES[0].build(0), lang="es")
    assert "neuronas muertas" in str(report)
    assert "<table" in report._repr_html_()
    assert "<img" not in report._repr_html_()
    with pytest.raises(ImportError, match="plots need matplotlib"):
        report.plot()


def test_plot_shows_the_values_of_the_report():
    report = nn.check_training(*TUNING_CASES[27].build(27))
    output, gradient, _, update, trial = report.plot().axes
    for ax, name in [(output, "output_rms"), (gradient, "delta_norm"), (update, "update_ratio")]:
        assert list(ax.lines[0].get_ydata()) == [getattr(x, name) for x in report.layers]
    assert [list(line.get_ydata()) for line in trial.lines] == [x.losses for x in report.trials]
