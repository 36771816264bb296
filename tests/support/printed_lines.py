"""A strategy for layer problems, and extraction of the equations that their outputs print."""

import json
import re
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from support import calculator, simulated_student
from support.random_problems import generate_problems, randomize_options


@st.composite
def generate_course_problems(draw):
    """Generate problems with random options, full-precision or one-decimal values, and scaled x."""
    if draw(st.booleans()):
        problem = draw(generate_problems(depth=3, width=3))
    else:
        problem = simulated_student.make_random_problem(
            np.random.default_rng(draw(st.integers(0, 2**32)))
        )
    if draw(st.booleans()):
        problem = randomize_options(
            replace(problem, lr=0.3), np.random.default_rng(draw(st.integers(0, 99)))
        )
    return replace(
        problem,
        x=problem.x * draw(st.sampled_from([1, 1, 1, 12.5, 1e-4])),
        delta_sign=draw(st.sampled_from(["minus", "plus"])),
        w_layout=draw(st.sampled_from(["inputs_by_outputs", "outputs_by_inputs"])),
        update_biases=draw(st.booleans()),
    )


def extract_arithmetic_lines(solution):
    return re.findall(r"(?m)^    (\S.* = .*)$", str(solution))


def extract_page_lines(picture):
    data = json.loads(re.search(r"startStepper\((\{.*\})\);", picture.to_html())[1])
    lines = [line for tour in data["tours"] for frame in tour["frames"] for line in frame["lines"]]
    return list(map(calculator.html_to_text, lines))
