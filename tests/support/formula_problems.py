"""Formula problem files, and helpers that parse a problem or grade a sheet from text."""

import nn
from nn.course.problems.files import parse_problem_file

CIRCUIT = "formulas: [q = x + y, f = q*z]\nweights: {x: -2, y: 5, z: -4}\n"
SKIP_RELU = """formulas:
  - h0 = relu(w0*x)
  - h1 = relu(w1*h0)
  - p = w2*h1 + ws*h0
  - L = abs(y - p)
given: {x: 1, y: -3}
weights: {w0: 0.5, w1: 0.5, w2: 0.5, ws: 0.5}
"""
RECURRENT = """formulas:
  - h1 = tanh(Wx*x1)
  - h2 = tanh(Wx*x2 + Wh*h1)
  - L = (Wy*h1 - 1)^2/2 + (Wy*h2 - 2)^2/2
given: {x1: 1, x2: 2}
weights: {Wx: 0.5, Wh: 0.1, Wy: 2}
"""
SOFTMAX = """formulas:
  - p1 = exp(z1) / (exp(z1) + exp(z2))
  - L = -y1*ln(p1) - y2*ln(1 - p1)
given: {y1: 0, y2: 1}
weights: {z1: 0.4, z2: -0.3}
"""
SKIP_SIGMOID = """formulas:
  - a = sigmoid(w1*x + b)
  - p = w2*a + ws*x
  - E = (y - p)^2 / 2
given: {x: 1.5, y: 1}
weights: {w1: 0.4, b: -0.1, w2: 0.7, ws: 0.2}
lr: 0.5
"""


def parse_problem_text(text):
    return parse_problem_file(text.encode())


def grade_sheet_text(tmp_path, problem_text, sheet_text):
    (tmp_path / "sheet.txt").write_text(sheet_text, encoding="utf-8")
    return nn.grade(parse_problem_text(problem_text), tmp_path / "sheet.txt")
