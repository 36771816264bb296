"""`nn.draw`: the picture of a problem, or of a model on its examples."""

from typing import Any

from nn.course.problems.factories import as_problem
from nn.course.problems.files import ProblemLike
from nn.course.problems.kinds import get_kind
from nn.module import Module
from tinygrad_es.maths.style import Style
from tinygrad_es.viz.picture import Picture


def draw(
    model: Module | ProblemLike,
    x: Any = None,
    y: Any = None,
    loss: Any = None,
    *,
    lr: float | None = None,
    view: str = "network",
    example: int | None = None,
    update: int | None = None,
    lang: str = "en",
    digits: int = 3,
    decimal_comma: bool = False,
) -> Picture:
    """Draw one update of a problem, or of a model on its examples.

    Args:
        model: A problem (a path, a bundled name or a loaded problem), or a model.
        x: The inputs, one row for each example. Only with a model.
        y: The targets. Only with a model.
        loss: A loss function of `nn`, or its name. Only with a model; "half_sse" by default.
        lr: The learning rate. Only with a model; 1 by default.
        view: "network" draws neurons, and "graph" draws operations. For a formula problem,
            "network" draws a box for each name.
        example: The 0-based index of the example whose h, a and δ the network view shows. The
            step-through page includes the other examples too.
        update: The 1-based number of the update. By default, the first that uses `example`.
        lang: "en" or "es".
        digits: The number of significant figures to print.
        decimal_comma: Whether to print 0,5 instead of 0.5.

    Returns:
        A `Picture`, which displays in a notebook and has `.source`, `.page()` and `.save(path)`.

    Raises:
        ValueError: If the problem is invalid, `view` is unknown, or an option is out of range.
        TypeError: If `x`, `y`, `loss` or `lr` is passed with a problem.

    Example:
        >>> draw("example", view="graph").source.startswith("digraph")
        True
    """
    problem, style = as_problem(model, x, y, loss, lr), Style(lang, digits, decimal_comma)
    if view not in ("network", "graph"):
        raise ValueError(f'view must be "network" or "graph", not {view!r}')
    kind = get_kind(problem)
    return kind.draw_solution(
        kind.build_derivation(problem), style, view, *kind.select_update(problem, example, update)
    )
