"""Checks of pandas labels. Values are paired by position, so a conflicting order is an error."""

from typing import Any


def check_label_order(expected: Any, actual: Any, axis_name: str, parameter_name: str) -> None:
    """Raise if two sequences of labels have the same length and overlap, but are not equal."""
    expected, actual = list(expected), list(actual)
    if expected == actual or set(expected).isdisjoint(actual) or len(expected) != len(actual):
        return
    index = next(i for i in range(len(expected)) if expected[i] != actual[i])
    example = "x[columns]" if axis_name == "columns" else "y.loc[x.index]"
    raise ValueError(
        f"the {axis_name} of {parameter_name} are labelled in another order: expected "
        f"{expected[index]!r} at index {index}, got {actual[index]!r}. Reorder them, as in "
        f"{example}, or pass .to_numpy() to pair values by position."
    )


def get_column_labels(x: Any) -> Any:
    """Return the column labels of a DataFrame or of one of its rows, and otherwise `[]`."""
    if not hasattr(x, "iloc"):
        return []
    return x.columns if x.ndim == 2 else x.index


def check_row_labels(x: Any, y: Any, parameter_name: str) -> None:
    if hasattr(x, "iloc") and hasattr(y, "iloc") and not x.index.equals(y.index):
        check_label_order(x.index, y.index, "rows", parameter_name)


def check_column_labels(reference: Any, data: Any, parameter_name: str) -> None:
    if hasattr(reference, "columns") and hasattr(data, "columns"):
        check_label_order(reference.columns, data.columns, "columns", parameter_name)
