"""Layer problems with no learning rate."""

import re
from dataclasses import replace
from pathlib import Path

from support import calculator
from support.printed_lines import extract_page_lines

import nn


def test_solution_without_lr_ends_at_gradients(cli):
    example = nn.load_problem("example")
    Path("p.yaml").write_text(nn.problem_template(replace(example, lr=None)), encoding="utf-8")
    actual, full_solution = nn.solve("p.yaml").as_dict(), nn.solve(example).as_dict()
    assert actual == {
        key: value
        for key, value in full_solution.items()
        if not re.match(r"d[wb]|.*(new|after)", key)
    }
    assert nn.grade("p.yaml", actual).score == 1 and nn.compare("p.yaml").ok
    for output in (
        str(nn.solve("p.yaml")),
        str(nn.explain("p.yaml", "b2")),
        nn.draw("p.yaml").to_svg(),
    ):
        assert "η" not in output and "ΔW" not in output
    assert all(map(calculator.is_equation_correct, extract_page_lines(nn.draw("p.yaml"))))
    assert [variant.lr for variant in nn.exam("exam", 2, like="p.yaml", seed=0)] == [None, None]
