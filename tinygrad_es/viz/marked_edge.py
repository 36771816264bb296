"""A small graph with no numbers, in which one backward edge is marked as wrong."""

import numpy as np

from ..maths.printing import format_shape
from ..maths.style import Style
from . import dot
from .dot import format_cell, format_table, format_text
from .graph_steps import GraphSteps
from .picture import Picture, Tour
from .scene import Box, Edge, GraphScene

WRONG_COLOR, _WRONG_FILL = dot.ERROR_COLOR, "#FDECEA"


def draw_marked_edge(scene: GraphScene, marked: Edge, style: Style) -> Picture:
    """Return a picture of `scene`, with the right rule written on the edge `marked`."""
    steps, graph = GraphSteps(scene), dot.make_graph(rankdir="LR", ranksep="0.3", nodesep="0.3")

    def format_label(box: Box) -> str:
        title = format_text(box.name, size=18, bold=True)
        if np.ndim(box.value):
            title += format_text(f"  {format_shape(np.shape(box.value))}", dot.MUTED_COLOR, 14)
        lines = [title]
        if box.formula and not box.name.startswith("("):  # such a name is the formula already
            lines.append(format_text(f"= {style.text(steps.build_definition(box))}", size=15))
        return format_table([[format_cell(line)] for line in lines], cellpadding=4)

    for box in scene.boxes:
        has_gradient = box.role != "input"
        fill = dot.RESULT_FILL if not box.is_given else dot.PARAMETER_FILL
        graph.node(
            box.id,
            f"<{format_label(box)}>",
            shape="box",
            margin="0.04",
            style="filled",
            fillcolor=fill if has_gradient else dot.INPUT_FILL,
            color=dot.MUTED_COLOR,
        )
    for edge in reversed(scene.edges):
        endpoints = (edge.source.id, edge.result.id)
        if edge is marked:
            lines = [
                format_text(f"✗ {style.translate('marked_edge')}", WRONG_COLOR, 15, bold=True),
                format_text(style.text(steps.build_rule(edge)), WRONG_COLOR),
            ]
            label = format_table([[format_cell(line)] for line in lines], bgcolor=_WRONG_FILL)
            graph.edge(*endpoints, f"<{label}>", color=WRONG_COLOR, penwidth="4", dir="back")
        elif edge.has_gradient:
            graph.edge(*endpoints, color=dot.MUTED_COLOR, penwidth="1.4", dir="back")
        else:
            graph.edge(*endpoints, color=dot.EDGE_COLOR, style="dashed", dir="none")
    legend = style.translate("marked_edge_legend", g=scene.gradient_letter, name=marked.result.name)
    graph.graph_attr["label"] = f"<{format_text(legend, dot.MUTED_COLOR, 14)}>"
    source = str(graph.source)
    return Picture(source, lambda: [Tour([source], [])], style)
