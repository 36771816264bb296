"""Serialization of a problem to JSON data or to the text of a problem file."""

from dataclasses import replace
from typing import Any

from tinygrad_es.locale import translate

from .files import ProblemLike, load_book_example, load_problem
from .interface import AnyProblem
from .kinds import get_kind


def to_json_data(problem: AnyProblem) -> dict[str, Any]:
    """Return the content of the problem's file as JSON data, without default values."""
    return get_kind(problem).to_dict(problem)


def problem_template(problem: ProblemLike | None = None, lang: str = "en") -> str:
    """Return the text of a problem file, with a comment on each key.

    Args:
        problem: A problem, its path or its bundled name. The default is the bundled "example",
            with bias updates enabled.
        lang: The language of the comments, "en" or "es".

    Returns:
        YAML text that `load_problem` accepts once it is saved to a file.

    Raises:
        TypeError: If `problem` is not a path, a name or a problem.
        ValueError: If the problem's file is missing or invalid, or `lang` is unsupported.

    Example:
        >>> import nn
        >>> "formulas:" in nn.problem_template("circuit").splitlines()
        True
    """
    # The book's example keeps its biases fixed, but most courses update them.
    loaded_problem = (
        load_problem(problem) if problem else replace(load_book_example(), update_biases=True)
    )
    lines = get_kind(loaded_problem).format_file(loaded_problem, lang)
    return "\n".join([f"# {translate(lang, 'template_header')}", "", *lines]) + "\n"
