"""Selection of the update that a picture shows."""

from pathlib import Path

from support.course_problems import load_course_problem
from support.published import COURSES

import nn


def test_draw_selects_update_and_rejects_invalid_selection(cli):
    problem = load_course_problem("mitchell")
    assert (
        "Update 2 of 2" in nn.draw(problem, example=1).source == nn.draw(problem, update=2).source
    )
    assert "θ1" in nn.draw(load_course_problem("negnevitsky"), view="graph").source
    Path("m.yaml").write_text(COURSES["mitchell"][0])
    assert "from 1 to 2" in cli("draw", "m.yaml", "-o", "a.svg", "--update", 3)[2]
    assert "not both" in cli("draw", "m.yaml", "-o", "a.svg", "--update", 1, "--example", 2)[2]
