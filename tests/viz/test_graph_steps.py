"""The equations and notes of the graph view's step-through page."""

import numpy as np
import pytest
from support import calculator
from support.op_cases import make_leaves, parametrize_op_cases
from support.pictures import list_frame_texts, list_frame_titles, make_leaf

import tinygrad_es as tg
from tinygrad_es.engine import node_of
from tinygrad_es.maths.markup import HtmlPrinter
from tinygrad_es.viz.graph_steps import GraphSteps
from tinygrad_es.viz.scene import GraphScene

OPS_WITHOUT_ARITHMETIC = (
    "identity",
    "copy",
    "astype",
    "reshape",
    "ravel",
    "transpose",
    "index",
    "broadcast_to",
    "argument",
)


@pytest.mark.parametrize("lang", ["en", "es"])
@parametrize_op_cases
def test_frame_arithmetic_reproduces_result(function, reference, inputs, lang):
    y = function(*make_leaves(inputs))
    y.backward(np.linspace(0.3, 1.7, y.size).reshape(y.shape))
    steps = GraphSteps(GraphScene(node_of(y), 100, 3))
    printer = HtmlPrinter(lang)
    for frame in steps.build_frames():
        assert all(
            calculator.is_equation_correct(calculator.html_to_text(printer(line)))
            for line in frame.lines
        )
    for box in filter(lambda box: box.formula, steps.scene.boxes):
        operands = [getattr(x, "value", x) for x in (box, *box.inputs)]
        if (
            all(np.ndim(x) <= 2 and 0 < np.size(x) <= 6 for x in operands)
            and box.op.name not in OPS_WITHOUT_ARITHMETIC
        ):
            assert len(steps.build_forward_frame(box).lines[0].args) == 3, (
                "the arithmetic was omitted"
            )


def test_intermediate_root_is_not_labeled_as_loss():
    h = (tg.Tensor(3.0, requires_grad=True, name="w") * 2).named("h")
    (h * h).backward()
    assert list_frame_titles(tg.draw(h))[-1] == ["grad(w) = g · 2", "g = grad(h)"]


def test_reduction_frames_name_axis_and_explain_gradient():
    frame_texts = list_frame_texts(make_leaf([[1, 2], [3, 4], [5, 6]], "x").sum(axis=1).mean())
    assert "t1 = sum of each row(x)" in frame_texts
    assert "∂t2/∂t1 = (1 / 3) · (1, 1, 1) = (0.333, 0.333, 0.333)" in frame_texts
    assert "Each row's gradient is copied to its entries." in frame_texts


def test_frames_show_saved_values_under_unique_names():
    w = make_leaf(3.0, "w")
    a = (w * 2).named("g")
    w.data = 5.0
    assert {"t1 = g · w₂", "t1 = 6 · 5 = 30", "∂t1/∂w₁ = G · 2"} <= set(list_frame_texts(a * w))
    assert "t1 = 5 · 1 = 5" in list_frame_texts(w * (w > 0))
