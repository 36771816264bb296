"""The lesson's figures. They are 440 units wide, so that their text is legible on a phone."""

import html
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nn.backprop.problem import Array
from tinygrad_es.maths.style import Style

WIDTH = 440
Point = tuple[float, float]
Neuron = tuple[int, int]  # (layer, index in the layer); layer 0 is the inputs
Edge = tuple[int, int, int]  # (target layer, source index, target index)


def _format_click_attribute(value_index: int | None) -> str:
    """Return the attribute that makes a click set the scene's first control to `value_index`."""
    return "" if value_index is None else f' data-position="{value_index}"'


@dataclass
class SvgCanvas:
    """An SVG drawing, with y downwards. Each `css_class` is defined in lesson.css."""

    height: float
    elements: list[str] = field(default_factory=list)

    def draw_text(self, position: Point, text: str, css_class: str = "") -> None:
        coordinates = f'x="{position[0]:.0f}" y="{position[1]:.0f}"'
        self.elements.append(f'<text {coordinates} class="{css_class}">{html.escape(text)}</text>')

    def draw_polyline(
        self, points: Iterable[Point], css_class: str = "", value_index: int | None = None
    ) -> None:
        coordinates = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        attributes = f'class="{css_class}"{_format_click_attribute(value_index)}'
        self.elements.append(f'<polyline points="{coordinates}" {attributes}/>')

    def draw_arrow(self, start: Point, end: Point, css_class: str = "") -> None:
        direction = np.subtract(end, start)
        direction = 9 * direction / max(float(np.hypot(*direction)), 9)
        normal = np.array([-direction[1], direction[0]]) / 2
        arrowhead = [tuple(end - direction + normal), end, tuple(end - direction - normal)]
        self.draw_polyline([start, end], css_class)
        self.draw_polyline(arrowhead, css_class)

    def draw_circle(self, center: Point, radius: float, css_class: str = "") -> None:
        self.draw_rounded_rectangle(center, (2 * radius, 2 * radius), css_class)

    def draw_rounded_rectangle(
        self, center: Point, size: Point, css_class: str, value_index: int | None = None
    ) -> None:
        (x, y), (width, height) = center, size
        geometry = (
            f'x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width}" height="{height}"'
        )
        attributes = f'class="{css_class}"{_format_click_attribute(value_index)}'
        self.elements.append(f'<rect {geometry} rx="{height / 2}" {attributes}/>')

    def draw_rectangle(self, corner: Point, size: Point, css_class: str = "") -> None:
        """A negative component of `size` extends left or up from `corner`."""
        x, y = (min(start, start + length) for start, length in zip(corner, size, strict=True))
        geometry = f'x="{x:.1f}" y="{y:.1f}" width="{abs(size[0]):.1f}" height="{abs(size[1]):.1f}"'
        self.elements.append(f'<rect {geometry} class="{css_class}"/>')

    def draw_node(self, center: Point, name: str, value: str = "", css_class: str = "") -> None:
        x, y = center
        self.draw_rectangle((x - 34, y - 22), (68, 44), f"node {css_class}")
        self.draw_text((x, y - (9 if value else 0)), name, f"bold {css_class}")
        self.draw_text((x, y + 10), value, css_class)

    def to_svg(self, drag_range: tuple[float, float] | None = None) -> str:
        """`drag_range` is the x interval that a drag maps onto the first control's values."""
        drag_attribute = f' data-drags="{drag_range[0]} {drag_range[1]}"' if drag_range else ""
        start_tag = f'<svg viewBox="0 0 {WIDTH} {self.height}" aria-hidden="true"{drag_attribute}>'
        return f"{start_tag}{''.join(self.elements)}</svg>"


@dataclass(frozen=True)
class NetworkLayout:
    """The positions of a layered network's neurons. The loss node follows the last layer."""

    layer_sizes: Sequence[int]
    top: float
    bottom: float
    left: float = 43
    right: float = WIDTH - 22

    def get_position(self, t: int, j: int = 0) -> Point:
        neuron_count = [*self.layer_sizes, 1][t]
        spacing = (self.bottom - self.top) / max(self.layer_sizes)
        x = self.left + (self.right - self.left) * t / len(self.layer_sizes)
        return x, (self.top + self.bottom) / 2 + spacing * (j - (neuron_count - 1) / 2)

    def list_edges(self) -> list[Edge]:
        size_pairs = enumerate(itertools.pairwise([*self.layer_sizes, 1]), 1)
        return [
            (t, i, j)
            for t, (source_count, target_count) in size_pairs
            for j in range(target_count)
            for i in range(source_count)
        ]

    def get_endpoints(self, edge: Edge) -> tuple[Point, Point]:
        t, i, j = edge
        return self.get_position(t - 1, i), self.get_position(t, j)

    def get_midpoint(self, edge: Edge) -> Point:
        (x1, y1), (x2, y2) = self.get_endpoints(edge)
        return x1 + (x2 - x1) / 2, y1 + (y2 - y1) / 2

    def list_downstream_edges(self, t: int, j: int) -> list[Edge]:
        """Return every edge on a path from neuron `j` of layer `t` to the loss."""
        return [edge for edge in self.list_edges() if edge[0] > t + 1 or edge[:2] == (t + 1, j)]

    def draw_network(
        self,
        canvas: SvgCanvas,
        neuron_size: Point,
        edge_classes: dict[Edge, str],
        highlighted: Collection[Neuron] = (),
        selectable: Sequence[Edge | Neuron] = (),
    ) -> None:
        """A click on an element of `selectable` sets the first control to that element's index."""
        for edge in sorted(self.list_edges(), key=edge_classes.__contains__):
            canvas.draw_polyline(self.get_endpoints(edge), edge_classes.get(edge, "faint"))
        for edge in filter(selectable.__contains__, self.list_edges()):
            canvas.draw_polyline(self.get_endpoints(edge), "target", selectable.index(edge))
        for t, neuron_count in enumerate(self.layer_sizes):
            for j in range(neuron_count):
                css_class = ("neuron" if t else "input") + (" lit" if (t, j) in highlighted else "")
                value_index = selectable.index((t, j)) if (t, j) in selectable else None
                center = self.get_position(t, j)
                canvas.draw_rounded_rectangle(center, neuron_size, css_class, value_index)
        loss_position = self.get_position(len(self.layer_sizes))
        canvas.draw_circle(loss_position, 14, "loss")
        canvas.draw_text(loss_position, "E", "bold loss")


def render_matrix(
    title: str,
    values: Array,
    style: Style,
    is_highlighted: Callable[[int, int], bool] = lambda i, j: False,
    get_value_index: Callable[[int, int], int | None] = lambda i, j: None,
) -> str:
    """Return an HTML table. A click on entry (i, j) selects `get_value_index(i, j)`."""

    def render_cell(i: int, j: int) -> str:
        attributes = ' class="lit"' if is_highlighted(i, j) else ""
        attributes += _format_click_attribute(get_value_index(i, j))
        return f"<td{attributes}>{style.format_number(values[i, j])}</td>"

    rows = ("".join(render_cell(i, j) for j in range(values.shape[1])) for i in range(len(values)))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="table"><b>{html.escape(title)}</b><table>{body}</table></div>'


def render_matrix_row(*items: str) -> str:
    """Lay out `items` horizontally. Each is a table's HTML, or an operator as plain text."""
    elements = (
        item if item.startswith("<") else f'<span class="sign">{item}</span>' for item in items
    )
    return f'<div class="tables">{"".join(elements)}</div>'
