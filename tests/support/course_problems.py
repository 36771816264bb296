"""Loading of bundled and published problems with extra options."""

from pathlib import Path
from tempfile import TemporaryDirectory

from support.published import COURSES

import nn


def load_course_problem(name, extra_yaml=""):
    """Load the bundled problem or `COURSES` entry `name`, with `extra_yaml` appended."""
    text = COURSES[name][0] if name in COURSES else nn.problem_template(name)
    with TemporaryDirectory() as directory:
        path = Path(directory, "problem.yaml")
        path.write_text(f"{text}\n{extra_yaml}\n", encoding="utf-8")
        return nn.load_problem(path)
