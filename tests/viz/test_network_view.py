"""The network view, `nn.draw`."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.pictures import SVG_NAMESPACE, get_tensors_by_name, parse_svg, read_numbers

import nn
from nn.course.problems.layers.autograd import record_loss


@pytest.mark.parametrize("layout", ["inputs_by_outputs", "outputs_by_inputs"])
def test_network_view_matches_engine_values(layout):
    problem = replace(nn.load_problem("exercise-2"), w_layout=layout)
    svg, tensors = parse_svg(nn.draw(problem)), get_tensors_by_name(record_loss(problem))
    for t, i, j in itertools.product((1, 2), (0, 1), (0, 1)):
        h, w = tensors[f"H{t}"], tensors[f"W{t}"]
        drawn_values = [
            read_numbers(svg, f"a_{id}")[0]
            for id in (f"h{t}-{j}", f"a{t}-{j}", f"delta{t}-{j}", f"dw{t}-{i}-{j}")
        ]
        assert_allclose(
            drawn_values,
            [h.data[0, j], tensors[f"A{t}"].data[0, j], -h.grad[0, j], -3 * w.grad[i, j]],
            rtol=5e-3,
        )
        edge = svg.find(f".//*[@id='w{t}-{i}-{j}-in']//{SVG_NAMESPACE}path")
        assert ("stroke-dasharray" in edge.attrib) == (w.data[i, j] < 0)


@pytest.mark.parametrize("sizes", [[4, 5, 5, 3], [784, 128, 10]])
def test_network_view_labels_do_not_overlap(sizes):
    pygraphviz = pytest.importorskip("pygraphviz")
    picture = nn.draw(
        nn.MLP(sizes, "tanh", seed=0), np.linspace(-1, 1, sizes[0]), np.ones(sizes[-1])
    )
    graph = pygraphviz.AGraph(string=picture.source)
    graph.layout("nop")
    boxes = [
        [
            *map(float, n.attr["pos"].split(",")),
            36 * float(n.attr["width"]),
            36 * float(n.attr["height"]),
            n,
        ]
        for n in graph.nodes()
    ]
    assert 50 < len(boxes) < 150
    for (x1, y1, w1, h1, a), (x2, y2, w2, h2, b) in itertools.combinations(boxes, 2):
        assert abs(x1 - x2) >= w1 + w2 - 3 or abs(y1 - y2) >= h1 + h2 - 3, (a, b)


def test_network_view_names_are_unique():
    names = re.findall(r">([WBXY][₀-₉]*\[[\d,]*&#93;|[BY][₀-₉]*)<", nn.draw("example").source)
    assert len(names) == len(set(names)) == 3 + 8 + 3 + 1
