"""Writing and grading answer sheets."""

import numpy as np
from support.simulated_student import make_follow_through_sheet

import nn

CORRECT_LINE = "delta2: 0.0681\n"  # in `example`


SPECIAL_CHARACTER_NAMES = ["=1+1;@a", "{=2+2}", "<script>alert(1)</script>"]


def get_statuses(problem, **answers):
    return {verdict.key: verdict.status for verdict in nn.grade(problem, answers).verdicts}


def grade_content(tmp_path, content, problem="example"):
    path = tmp_path / "sheet.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return nn.grade(problem, path)


def make_sheet_text(problem, variant, name="", **overrides):
    answers = make_follow_through_sheet(problem, **overrides)
    return f"name: {name}\nvariant: {variant}\n{format_sheet(answers)}"


def format_sheet(sheet):
    return "".join(f"{key}: {np.asarray(value).tolist()}\n" for key, value in sheet.items())
