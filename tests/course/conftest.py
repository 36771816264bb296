"""Fixtures that write submissions in the working directory of `cli`."""

from pathlib import Path

import pytest
from support.sheets import CORRECT_LINE, SPECIAL_CHARACTER_NAMES, format_sheet
from support.simulated_student import make_complete_sheet

import nn


@pytest.fixture
def correct_sheets(cli):
    """Write an exam to the directory "exam", and return a correct sheet for each variant."""
    return [
        f"variant: {variant}\n{format_sheet(make_complete_sheet(problem, 3))}"
        for variant, problem in enumerate(nn.exam("exam", 3, seed=0), 1)
    ]


@pytest.fixture
def submissions_directory(cli):
    """Write three sheets for `example`, worth 20, 20 and 0 points, and an image, to "in"."""
    Path("in").mkdir()
    for index, (name, text) in enumerate(
        zip(SPECIAL_CHARACTER_NAMES, [CORRECT_LINE, CORRECT_LINE, "δ2: -0.0681"], strict=True)
    ):
        Path(f"in/{index}.txt").write_text(f"name: {name}\nid: 00{index}\n{text}", encoding="utf-8")
    Path("in/3.jpg").write_bytes(b"\xff\xd8")
