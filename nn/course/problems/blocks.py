"""The blocks of a document, independent of language and output format."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinygrad_es.locale import Message
from tinygrad_es.maths.formula import Formula

MAX_PRINTED_SHAPE = (12, 8)  # the rows and columns of a matrix that is printed in full


@dataclass(frozen=True)
class Title:
    message: Message


@dataclass(frozen=True)
class Heading:
    message: Message


@dataclass(frozen=True)
class Subheading:
    message: Message


@dataclass(frozen=True)
class Paragraph:
    sentences: Sequence[Message]


@dataclass(frozen=True)
class Display:
    formula: Formula


@dataclass(frozen=True)
class Chain:
    """The chain rule's factors in symbols. A long formula may be wrapped at each `=`."""

    formula: Formula


@dataclass(frozen=True)
class Rationale:
    """The reason for a step. HTML output makes it collapsible."""

    sentences: Sequence[Message]
    chain: Formula | None


@dataclass(frozen=True)
class Data:
    """Input matrices, side by side where the format allows."""

    formulas: Sequence[Formula]


@dataclass(frozen=True)
class Arithmetic:
    formulas: Sequence[Formula]


@dataclass(frozen=True)
class Grid:
    """A table. The first row is the header, and None is an empty cell."""

    rows: Sequence[Sequence[Formula | Message | None]]


@dataclass(frozen=True)
class Figure:
    path: str  # for formats that link to the image
    svg: str  # for formats that embed it


@dataclass(frozen=True)
class NameLine:
    """The field for the student's name, which is blank if `name` is empty."""

    label: Message
    name: str = ""


Block = (
    Title
    | Heading
    | Subheading
    | Paragraph
    | Display
    | Chain
    | Rationale
    | Data
    | Arithmetic
    | Grid
    | Figure
    | NameLine
)


def make_paragraph(message_key: str, /, **values: object) -> Paragraph:
    return Paragraph([Message(message_key, **values)])
