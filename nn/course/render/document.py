"""Rendering a document's blocks in each output format."""

import textwrap
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from nn.course.problems.blocks import MAX_PRINTED_SHAPE, Block, Chain, Paragraph, Rationale
from tinygrad_es.files import PathLike, write_atomically
from tinygrad_es.locale.console import make_printable
from tinygrad_es.maths.formula import Equation, Formula, Numeral
from tinygrad_es.maths.markup import HtmlPrinter, LatexPrinter, MarkdownPrinter
from tinygrad_es.maths.printing import TextPrinter
from tinygrad_es.maths.style import Style
from tinygrad_es.templates import render_template
from tinygrad_es.viz.picture import Picture

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
LINE_WIDTH = 100  # in characters, for plain text
PRINTERS = {".md": MarkdownPrinter, ".tex": LatexPrinter, ".txt": TextPrinter}


def render_blocks(blocks: list[Block], suffix: str, style: Style) -> str:
    """Return a .md, .tex or .txt document, or for ".html" a fragment of a page."""
    printer = (PRINTERS | {".html": HtmlPrinter})[suffix](
        style.lang, style.decimal_comma, MAX_PRINTED_SHAPE
    )
    return render_template(
        TEMPLATE_DIRECTORY / f"document{suffix}",
        blocks=[(type(block).__name__, block) for block in _expand_rationales(blocks, suffix)],
        printer=printer,
        format_matrix_lines=lambda formula: _format_matrix_lines(formula, printer),
        split_long_equation=lambda formula: _split_long_equation(formula, printer),
        wrap_paragraph=wrap_paragraph,
        format_grid=lambda grid: [
            [printer.format_value(cell or "") for cell in row] for row in grid.rows
        ],
        align_columns=align_columns,
    )


def _expand_rationales(blocks: list[Block], suffix: str) -> Iterator[Block]:
    """Replace each `Rationale` with ordinary blocks, except in HTML, which can collapse it."""
    for block in blocks:
        if not isinstance(block, Rationale) or suffix == ".html":
            yield block
            continue
        yield Paragraph(block.sentences)
        if block.chain:
            yield Chain(block.chain)


class Document:
    """A result that prints as text, displays in a notebook, and saves in several formats."""

    style: Style

    def build_blocks(self) -> list[Block]:
        raise NotImplementedError

    def page(self) -> Picture:
        """Return the interactive page that steps through this document on the network's picture.

        Returns:
            A `Picture`, which displays in a notebook and has `.save(path)`.

        Example:
            >>> import nn
            >>> nn.explain("example", "w1[3,2]").page().source.startswith("digraph")
            True
        """
        raise NotImplementedError

    def render(self, suffix: str) -> str:
        """Return the content of a file with `suffix`: ".md", ".tex", ".txt" or ".html"."""
        if suffix == ".html":
            return self.page().to_html()
        if suffix not in PRINTERS:
            raise ValueError(f"path must end in {', '.join(PRINTERS)} or .html, not {suffix!r}")
        return render_blocks(self.build_blocks(), suffix, self.style)

    def save(self, path: PathLike) -> Path:
        """Write the document to a file, replacing any existing one.

        Args:
            path: The output path. Its suffix selects the format: .md, .tex, .txt, or .html for
                the step-through page.

        Returns:
            `path`, as a `Path`.

        Raises:
            ValueError: If the suffix is not supported.
            OSError: If the file cannot be written.

        Example:
            >>> import nn, tempfile
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     nn.solve("example").save(f"{directory}/solution.md").name
            'solution.md'
        """
        path = Path(path)
        write_atomically(path, self.render(path.suffix.lower()).encode())
        return path

    def __repr__(self) -> str:
        return make_printable(self.render(".txt").rstrip())

    def _repr_markdown_(self) -> str:
        return self.render(".md")


def wrap_paragraph(text: str) -> str:
    return textwrap.fill(text, LINE_WIDTH)


def align_columns(
    rows: Sequence[Sequence[str]], numeric_columns: Container[int] | None = None
) -> list[str]:
    """Return the lines of a text table. `numeric_columns` (default: all) are right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = (
        "   ".join(
            cell.rjust(width)
            if numeric_columns is None or index in numeric_columns
            else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
    return [header, "─" * max(map(len, [header, *body])), *body]


def _format_matrix_lines(formula: Formula, printer: TextPrinter) -> list[str]:
    """Format `formula` as text, with one line for each row if its right side is a matrix."""
    right_side = formula.args[-1]
    if not (
        isinstance(formula, Equation) and isinstance(right_side, Numeral) and right_side.value.ndim
    ):
        return [printer(formula)]
    rows, prefix = printer.format_cells(right_side), f"{printer(formula.args[0])} ="
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines: list[str] = []
    for row in rows:
        cells = "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
        lines.append(f"{' ' * len(prefix) if lines else prefix} [ {cells} ]")
    return lines


def _split_long_equation(formula: Formula, printer: TextPrinter) -> list[str]:
    """Format `formula` as text, with one line for each side if it exceeds `LINE_WIDTH`."""
    if len(single_line := printer(formula)) <= LINE_WIDTH:
        return [single_line]
    left_side, first_side, *other_sides = map(printer, formula.args)
    return [f"{left_side} = {first_side}", *(f"... = {side}" for side in other_sides)]
