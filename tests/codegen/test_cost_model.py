import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_es as tg
from tinygrad_es.codegen import cost_model

pytestmark = pytest.mark.usefixtures("fast_extra")


def test_program_compiles_only_after_break_even_point(monkeypatch):
    from tinygrad_es.codegen.native import target

    compilations, compile_ir = [], target.compile_ir
    monkeypatch.setattr(
        target, "compile_ir", lambda *args: compilations.append(1) or compile_ir(*args)
    )
    x = np.linspace(0, 1, 200_000)
    program = tg.to_program(tg.grad(lambda x: np.tanh(np.sort(x) ** 2).sum()), x)
    numpy_result = program(x)
    assert not compilations
    for _ in range(400):
        native_result = program(x[::-1])  # a kernel cannot read this layout without a copy
        if compilations:
            break
    assert compilations == [1]
    assert_allclose(native_result[::-1], numpy_result, 1e-14)
    assert_allclose(numpy_result, 2 * x / np.cosh(x**2) ** 2, 1e-14)
    assert not np.shares_memory(native_result, program(x))


def test_compilation_is_unavailable_without_llvmlite(monkeypatch):
    assert cost_model.can_compile.__wrapped__()
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    assert not cost_model.can_compile.__wrapped__()
