"""A course's custom symbols."""

import re

from support.course_problems import load_course_problem

import nn


def test_custom_symbols_appear_in_every_output(tmp_path):
    problem = load_course_problem("mitchell", "symbols: {h: net, a: o, lr: alpha, loss: J, w: V}")
    outputs = [nn.solve(problem), nn.compare(problem), nn.grade(problem, {"dw2": "0.0630"})]
    outputs += [nn.draw(problem, view=view).source for view in ("network", "graph")]
    for text in map(str, [*outputs, nn.answer_template(problem)]):
        assert "V" in text and not re.search("η|H[₁1]|A[₁1]|W[₁1]|∂E", text)
    assert "α = 0.3" in str(outputs[0]) and "μ = 0.9" in str(outputs[0])
    assert r"\alpha" in outputs[0].render(".tex")
    for name in ("net₁⁽²⁾", "net1@2"):
        assert nn.grade(problem, {name: "0.201"}).shares["h1@2"] == 1


def test_answer_keys_take_precedence_over_custom_symbols():
    problem = load_course_problem("exercise-1", "symbols: {h: a, a: z}")
    assert [verdict.key for verdict in nn.grade(problem, {"a1": 1, "z2": 1}).verdicts] == [
        "a1",
        "a2",
    ]
