"""The few ops around one edge of a graph, for a formula and a picture."""

from collections.abc import Callable, Sequence

from ..engine import Node
from ..viz import scene
from .graph import GradientEdge, Graph

_MAX_OP_COUNT = 6


def build_excerpt(
    graph: Graph, marked: GradientEdge, get_name: Callable[[Node], str | None], digits: int
) -> tuple[scene.GraphScene, scene.Edge]:
    """Return a scene of the ops around `marked`, and its edge there. The graph is not changed."""
    copies: dict[Node, Node] = {}
    for node in _select_nodes(graph, marked):
        operation = marked.operation if node is marked.result else node
        for x in operation.inputs:
            if x not in copies:
                copies[x] = Node(x.value, x.requires_grad, x.op)
                copies[x].name = get_name(x)
        inputs = [copies[x] for x in operation.inputs]
        root = copies[node] = Node(
            node.value, True, operation.op, inputs, operation.saved_values, operation.options
        )
        root.name = get_name(node)
    excerpt = scene.GraphScene(root, len(copies), digits)
    # A scene lists the results in the same order, and the edges of each by their input.
    results = [box for box in excerpt.boxes if box.formula]
    result = results[[x for x, copy in copies.items() if copy.inputs].index(marked.result)]
    source = result.inputs[marked.input_index]
    edges = [edge for edge in excerpt.edges if edge.result is result and edge.source is source]
    return excerpt, edges[-1 if marked.input_index else 0]


def _select_nodes(graph: Graph, marked: GradientEdge) -> list[Node]:
    """Return, in order, a path from `marked` toward an output, and the nearest of its ancestors."""

    def get_inputs(node: Node) -> Sequence[Node]:
        return (marked.operation if node is marked.result else node).inputs

    selected = [marked.result]
    while len(selected) < _MAX_OP_COUNT // 2:
        # The last use is the one nearest to the output.
        if (following := graph.uses[selected[-1]][-1].result) is graph.root:
            break
        selected.append(following)
    for node in selected:
        for x in get_inputs(node):
            if x.inputs and x.requires_grad and x not in selected and len(selected) < _MAX_OP_COUNT:
                selected.append(x)
    # An op between nodes that are all drawn is drawn too, or its path would seem not to exist.
    drawn = {x for node in selected for x in (node, *get_inputs(node))}
    selected += [
        node
        for node in drawn.difference(selected)
        if node.inputs and node.requires_grad
        if all(x in drawn for x in node.inputs if x.requires_grad)
    ]
    return sorted(selected, key=lambda node: node.sequence_number)
