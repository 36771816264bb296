"""`check_autograd`, on right engines and on engines with planted bugs."""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from micrograd.engine import Value
from support import lab_answers
from support.student_engines import (
    ARRAY_BUGS,
    ARRAY_ENGINE,
    SCALAR_BUGS,
    SCALAR_ENGINE,
    load_engine,
)

import nn
import tinygrad_es as tg


def get_text(result):
    return " ".join(str(result).split())


def test_micrograd_and_tensor_pass():
    result = nn.check_autograd(Value)
    assert result.ok and "a.tanh()" in result.missing and "a.relu()" not in result.missing
    assert nn.check_autograd(lambda x: tg.Tensor(x, requires_grad=True)).missing == []


def test_only_implemented_operations_are_tested(tmp_path):
    result = nn.check_autograd(load_engine(tmp_path, SCALAR_ENGINE))
    assert result.ok and {"a ** 2", "a + 2", "a - b", "a.exp()"} <= set(result.missing)
    assert "Operations tried: 4" in get_text(result)
    empty = type("Value", (), {"__init__": lambda self, data: None})
    assert not nn.check_autograd(empty).ok and not nn.check_autograd(Value(1)).ok


@pytest.mark.parametrize(
    ("old", "new", "mistake"),
    SCALAR_BUGS,
    ids=lambda value: value[:24],
)
def test_scalar_bug_is_the_only_mistake(tmp_path, old, new, mistake):
    result = nn.check_autograd(load_engine(tmp_path, SCALAR_ENGINE, (old, new)))
    assert (result.ok, result.mistakes) == (False, [mistake])


def test_failure_has_expression_gradients_and_picture(tmp_path):
    result = nn.check_autograd(load_engine(tmp_path, SCALAR_ENGINE, ("+=", "=")), lang="es")
    assert "f = a · a, con a = 1.5" in get_text(result)
    assert "a.grad debería ser 3, y el tuyo es 1.5" in get_text(result)
    assert "= a · a" in result.picture.to_svg() and "<svg" in result._repr_html_()


@pytest.mark.parametrize(
    ("old", "new", "mistake"),
    [
        ("visit(parent)", "visit(node)", "endless"),
        ("visit(self)", "while order == []: pass", "endless"),
        ("math.tanh(self.data)", "math.tanh(self)", "crash"),
    ],
)
def test_crash_or_infinite_loop_is_reported_with_its_line(tmp_path, old, new, mistake):
    tracer = sys.gettrace()
    result = nn.check_autograd(load_engine(tmp_path, SCALAR_ENGINE, (old, new)))
    assert result.mistakes == [mistake] and new in get_text(result) and sys.gettrace() is tracer


@pytest.mark.parametrize(("old", "new", "mistake"), ARRAY_BUGS, ids=lambda value: value[:24])
def test_array_bug_is_the_only_mistake(tmp_path, old, new, mistake):
    result = nn.check_autograd(load_engine(tmp_path, ARRAY_ENGINE, (old, new)))
    assert (result.ok, result.mistakes) == (False, [mistake])
    assert "= in place of +=" not in result.text or " = " in new


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_right_array_engines_pass(tmp_path, dtype, require_dependency):
    require_dependency(importlib.util.find_spec("torch"), "PyTorch")
    import torch

    for constructor in [
        load_engine(tmp_path, ARRAY_ENGINE, ("dtype=float", f"dtype=np.{dtype}")),
        lambda x: tg.Tensor(np.array(x, dtype), requires_grad=True),
        lambda x: torch.tensor(x, dtype=getattr(torch, dtype), requires_grad=True),
    ]:
        result = nn.check_autograd(constructor)
        assert result.ok and "on scalars and on arrays" in result.text
        assert not {"a.max(axis, keepdims)", "a[[0, 2, 0]]", "a @ b"} & set(result.missing)


def test_verdict_says_what_was_not_tested(tmp_path):
    assert "Arrays were not tested" in nn.check_autograd(Value).text
    result = nn.check_autograd(load_engine(tmp_path, ARRAY_ENGINE))
    assert "a.min()" in result.missing and "a @ b (2, 3) (3,)" in result.text
    result = nn.check_autograd(lambda x: tg.Tensor(float(x), requires_grad=True))
    assert "your constructor does not make" in result.text and "on arrays" not in result.text


def test_array_engine_that_cannot_be_tested_on_arrays_does_not_pass(tmp_path):
    edits = [("def sum", "def total"), ("visit(self)", "assert not self.data.ndim; visit(self)")]
    result = nn.check_autograd(load_engine(tmp_path, ARRAY_ENGINE, *edits))
    assert (result.ok, result.mistakes) == (False, []) and "needs a right a.sum()" in result.text


@pytest.mark.parametrize(
    ("edits", "convention"),
    [
        ([(".grad", "._grad")], "._grad"),
        ([(".data", ".value")], ".value"),
        (
            [("np.array(data, dtype=float)", "data.copy()"), ("Value(x)", "Value(np.float64(x))")],
            "array of shape ()",
        ),
        (
            [
                ("children=()):", "children=(), requires_grad=False):"),
                (
                    "self.grad = np.zeros",
                    "self.on = requires_grad or children; self.grad = np.zeros",
                ),
                ("visit(self)", "assert all(x.on for x in self.children[:1]); visit(self)"),
            ],
            "requires_grad=True",
        ),
        (
            [("backward(self)", "backward(self, g)"), ("np.ones_like(self.data)", "np.array(g)")],
            "backward(gradient)",
        ),
    ],
)
def test_usual_conventions_are_adapted_to(tmp_path, edits, convention):
    result = nn.check_autograd(load_engine(tmp_path, ARRAY_ENGINE, *edits))
    assert result.ok and convention in result.text


@pytest.mark.parametrize(
    ("old", "new", "requirement"),
    [
        (".grad", ".slope", "gradient in .grad"),
        (".data", ".number", "value in .data"),
        ("def backward", "def reverse", "method called backward()"),
        ("data, parents=()", "data, parents", "lambda x: Value("),
    ],
)
def test_unknown_convention_gets_a_requirement(tmp_path, old, new, requirement):
    result = nn.check_autograd(load_engine(tmp_path, SCALAR_ENGINE, (old, new)))
    assert (result.ok, result.mistakes) == (False, []) and requirement in result.text


def test_independent_bugs_are_all_reported_and_dependent_operations_are_not_blamed(tmp_path):
    edits = [
        ("self.grad = np.ones_like(self.data)", "pass"),
        ("g * n * self.data", "-g * n * self.data"),
        ("g.sum(axis=0)", "g.mean(axis=0)"),
        ("out.grad @ other.data.T", "out.grad @ other.data"),
        ("-self + other", "self + -other"),
    ]
    result = nn.check_autograd(load_engine(tmp_path, ARRAY_ENGINE, *edits))
    assert result.mistakes == ["missing_seed", "wrong_value", "sign", "wrong_factor", "transposed"]
    assert result.text.count("Your engine fails") == 5 and "may be right: a / b" in result.text


def test_aliased_gradient_is_not_taken_for_a_wrong_order(tmp_path):
    store = "def store(x, g):\n    x.grad = np.add(x.grad, g, out=x.grad) if x.grad.any() else g\n"
    edits = [
        (f"{x}.grad += unbroadcast(out.grad, ", f"store({x}, np.asarray(unbroadcast(out.grad, ")
        for x in ("self", "other")
    ]
    edits += [
        (f"(out.grad, {x}.data.shape)", f"(out.grad, {x}.data.shape)))") for x in ("self", "other")
    ]
    result = nn.check_autograd(load_engine(tmp_path, ARRAY_ENGINE + store, *edits))
    assert result.mistakes == ["shared_gradient"]


def test_rule_that_sends_nothing_is_not_told_to_accumulate(tmp_path):
    edit = ("out.data**2) * out.grad", "out.data**2) * self.grad")
    result = nn.check_autograd(load_engine(tmp_path, SCALAR_ENGINE, edit))
    assert "is left out" in result.text and "+=" not in result.text


@pytest.mark.parametrize(
    ("source", "edit", "note"),
    [
        (
            SCALAR_ENGINE,
            ("node.back()", "node.back(); node.parents = (); node.back = int"),
            "frees",
        ),
        (SCALAR_ENGINE, ("def __mul__", "def multiply"), "Without a * b"),
        (
            ARRAY_ENGINE.replace("__getitem__", "take"),
            ("dtype=float", "dtype=float, ndmin=2"),
            "a.sum() (4,)",
        ),
    ],
    ids=["freed graph", "no product", "only matrices"],
)
def test_limited_engine_passes_with_a_note(tmp_path, source, edit, note):
    result = nn.check_autograd(load_engine(tmp_path, source, edit))
    assert result.ok and note in result.text


def test_bug_that_needs_a_composition_is_shrunk(tmp_path):
    edit = ("g * y)", "g * y * (1 + any(x.children for x in self.children)))")
    engine = load_engine(tmp_path, ARRAY_ENGINE, edit)
    result = nn.check_autograd(engine)
    assert result.mistakes == ["composition"] and result.text == nn.check_autograd(engine).text
    expression = result.text.partition(", with")[0]
    assert ".exp()" in expression and len(expression) < 60


@pytest.mark.parametrize("is_answered", [False, True])
def test_notebook_passes_only_with_its_answers(is_answered):
    path = Path(__file__).parents[4] / "examples" / "laboratorio.ipynb"
    scope, answers, checks = {}, list(lab_answers.ANSWERS), []
    for cell in json.loads(path.read_bytes())["cells"]:
        code = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
        while is_answered and lab_answers.GAP in code:
            code = code.replace(lab_answers.GAP, answers.pop(0), 1)
        exec(code, scope)
        if "resultado" in scope:
            result = scope.pop("resultado")
            checks.append(result.ok if hasattr(result, "ok") else result.score == 1)
    assert checks == [is_answered] * 6 and not (is_answered and answers)
