"""Comparison of the δ method with autograd over multiple updates."""

from dataclasses import replace

from support.course_problems import load_course_problem

import nn
from nn import backprop


def test_compare_detects_wrong_optimizer_and_wrong_weight_update(monkeypatch):
    problem = load_course_problem("mitchell")
    with monkeypatch.context() as patch:
        patch.setattr(nn.SGD, "update", lambda self, w, g, state: (w - self.lr * g, None))
        assert {row.source_quantity.update for row in nn.compare(problem).rows if not row.ok} == {2}
    monkeypatch.setattr(backprop.deltas, "apply_increments", lambda problem, dw, db: problem)
    assert not nn.compare(problem).ok


def test_compare_tolerates_rounding_in_chaotic_training():
    assert nn.compare(
        replace(load_course_problem("exercise-1"), lr=25.0, epochs=20, momentum=0.5)
    ).ok
