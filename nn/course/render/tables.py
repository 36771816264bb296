"""A table with notes, as plain text and as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinygrad_es.locale.console import make_printable
from tinygrad_es.templates import render_template

from .document import TEMPLATE_DIRECTORY, align_columns, wrap_paragraph


def escape_control_characters(text: str) -> str:
    """Return untrusted `text` on one line, with non-printable characters as escape sequences."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


@dataclass(frozen=True)
class ResultTable:
    columns: list[str]
    rows: list[list[str]]
    notes: list[str]
    numeric_columns: range = range(0)  # these are right-aligned
    heading: Sequence[str] = ()  # the lines above the table

    def to_text(self) -> str:
        rows = [
            [make_printable(escape_control_characters(cell)) for cell in row]
            for row in (self.columns, *self.rows)
        ]
        table_lines = [*align_columns(rows, self.numeric_columns), ""] if self.rows else []
        notes = [wrap_paragraph(escape_control_characters(note)) for note in self.notes]
        heading = (
            [*(wrap_paragraph(escape_control_characters(line)) for line in self.heading), ""]
            if self.heading
            else []
        )
        return make_printable("\n".join(heading + table_lines + notes).rstrip())

    def to_html(self) -> str:
        return render_template(TEMPLATE_DIRECTORY / "table.html", table=self)


class TabularResult:
    """A result that prints, and displays in a notebook, as the table from `build_table`."""

    def build_table(self) -> ResultTable:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.build_table().to_text()

    def _repr_html_(self) -> str:
        return self.build_table().to_html()
