"""`nn.compare`: three methods side by side, for a problem or for a model."""

from dataclasses import dataclass
from typing import Any

from nn.course.problems.comparison import ComparisonResult
from nn.course.problems.factories import as_problem
from nn.course.problems.files import ProblemLike
from nn.course.problems.kinds import get_kind
from nn.module import Module
from tinygrad_es.maths.style import Style

from .tables import ResultTable, TabularResult


@dataclass(frozen=True, repr=False)
class Comparison(TabularResult, ComparisonResult):
    """The result of `compare`. It prints as a table in the language `lang`.

    Attributes:
        ok: True if the three methods agree on every row.
        max_error: The largest difference between the manual method and autograd.
        rows: One row for each compared entry, with its value by each method.

    Example:
        >>> comparison = compare("example")
        >>> comparison.ok, comparison.max_error < 1e-10
        (True, True)
    """

    lang: str

    @property
    def ok(self) -> bool:
        return all(row.ok for row in self.rows)

    def as_dict(self) -> dict[str, Any]:
        """Return the comparison as JSON data.

        Returns:
            A dict with the keys "ok", "max_error" and "rows".

        Example:
            >>> list(compare("example").as_dict())
            ['ok', 'max_error', 'rows']
        """
        return {
            "ok": self.ok,
            "max_error": self.max_error,
            "rows": [row.as_dict() for row in self.rows],
        }

    def build_table(self) -> ResultTable:
        style = Style(self.lang, 8)
        translate, method_name = style.translate, style.text(self.method)
        cells = [
            [
                style.text(row.name),
                *map(style.format_number, (row.delta_method, row.autograd, row.finite_differences)),
                translate("differs") if not row.ok else translate("kink") if row.kink else "✓",
            ]
            for row in self.rows
        ]
        numerical_errors = [
            abs(row.finite_differences - row.autograd) for row in self.rows if not row.kink
        ]
        notes = [
            translate("agree" if self.ok else "disagree"),
            translate(
                "largest_error",
                method=method_name,
                exact=self.max_error,
                numeric=max(numerical_errors, default=0),
            ),
            *map(style.text, self.notes),
        ]
        return ResultTable(
            ["", method_name, *translate("compare_columns").split("|"), ""],
            cells,
            notes,
            range(1, 4),
        )


def compare(
    model: Module | ProblemLike,
    x: Any = None,
    y: Any = None,
    loss: Any = None,
    *,
    lr: float | None = None,
    lang: str = "en",
) -> Comparison:
    """Compute every update by the manual method, by autograd and by finite differences.

    The computation uses a float64 copy, so a model and its gradients are not modified.

    Args:
        model: A problem (a path, a bundled name or a loaded problem), or a model.
        x: The inputs, one row for each example. Only with a model.
        y: The targets. Only with a model.
        loss: A loss function of `nn`, or its name. Only with a model; "half_sse" by default.
        lr: The learning rate. Only with a model; 1 by default.
        lang: The language of the printed table, "en" or "es".

    Returns:
        A `Comparison`, with `.ok`, `.max_error`, `.rows` and `.as_dict()`.

    Raises:
        ValueError: If the problem is invalid, or the model cannot be converted to a problem.
        TypeError: If `x`, `y`, `loss` or `lr` is passed with a problem.

    Example:
        >>> compare("example").ok
        True
    """
    problem = as_problem(model, x, y, loss, lr)
    return Comparison(**vars(get_kind(problem).compare_gradients(problem)), lang=lang)
