"""The files that the Learn and Graph screens can save."""

from collections.abc import Callable

from nn.course.problems.template import problem_template
from nn.course.render.solution import WorkedSolution
from tinygrad_es.maths.style import Style
from tinygrad_es.viz.picture import Picture

from ..request_data import parse_option
from .screen import Download

DOWNLOAD_NAMES = (
    "problem.yaml",
    "picture.svg",
    "steps.html",
    "solution.html",
    "solution.tex",
    "solution.md",
)


def build_download(
    file_name: str, solution: WorkedSolution, draw_picture: Callable[[Style], Picture]
) -> Download:
    (stem, suffix), style = parse_option(file_name, DOWNLOAD_NAMES).split("."), solution.style
    if stem == "problem":
        text = problem_template(solution.derivation.problem, style.lang)
    elif stem == "solution":
        is_html = suffix == "html"
        text = solution.render_printable_html() if is_html else solution.render(f".{suffix}")
    else:
        text = draw_picture(style).to_bytes(f".{suffix}").decode()
    return Download(f"{style.translate(f'app_file_{stem}')}.{suffix}", text)
