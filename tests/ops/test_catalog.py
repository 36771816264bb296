"""Every op of the catalog: value, first and second derivatives, dtype and generated code."""

import sys

import numpy as np
import pytest
from support.op_cases import OP_CASES, make_leaves, make_scalar_loss, parametrize_op_cases

import tinygrad_es as tg
from tinygrad_es.codegen.buffers import Stage
from tinygrad_es.codegen.cost_model import can_compile
from tinygrad_es.codegen.numpy_calls import build_numpy_function
from tinygrad_es.codegen.trace import trace_function
from tinygrad_es.ops.catalog import NUMPY_OVERRIDES
from tinygrad_es.ops.op import Op


@parametrize_op_cases
def test_op_value_matches_reference(function, reference, inputs):
    np.testing.assert_allclose(
        function(*make_leaves(inputs)).data, reference(*inputs), rtol=1e-12, strict=True
    )


@parametrize_op_cases
def test_op_derivatives_match_finite_differences(function, reference, inputs):
    assert tg.gradcheck(function, *inputs)
    for i in range(len(inputs)):
        assert tg.gradcheck(tg.grad(make_scalar_loss(function), i), *inputs)


@parametrize_op_cases
def test_op_preserves_float32(function, reference, inputs):
    leaves32, leaves64 = make_leaves(inputs, np.float32), make_leaves(inputs)
    assert function(*leaves32).dtype == np.float32
    make_scalar_loss(function)(*leaves32).backward()
    make_scalar_loss(function)(*leaves64).backward()
    for x, leaf64 in zip(leaves32, leaves64, strict=True):
        assert (type(x.grad), x.grad.dtype, x.grad.shape) == (np.ndarray, np.float32, x.shape)
        np.testing.assert_allclose(x.grad, leaf64.grad, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@parametrize_op_cases
def test_generated_code_matches_eager_on_new_inputs(function, reference, inputs, dtype):
    compute_value_and_grad = tg.value_and_grad(
        make_scalar_loss(function), tuple(range(len(inputs)))
    )
    examples = [np.asarray(x, dtype) for x in inputs]
    new_inputs = [np.asarray(0.9 * np.flip(x), dtype) for x in inputs]
    value, grads = compute_value_and_grad(*new_inputs)
    namespace, outputs = {}, [np.empty(x.shape, dtype) for x in (value, *examples)]
    exec(tg.to_program(compute_value_and_grad, *examples).source, namespace)
    source_result = namespace["compute_loss"](*new_inputs)
    traced = trace_function(
        lambda *operands: [(r := compute_value_and_grad(*operands))[0], *r[1]],
        examples,
        [None] * len(inputs),
    )
    build_numpy_function([Stage(traced, new_inputs, outputs)])()
    numpy_result = outputs[0], outputs[1:]
    results = [(source_result, 1e2), (numpy_result, 1e2)]  # each with its tolerance, in ULPs of 1
    if can_compile():
        from tinygrad_es.codegen.native.program import NativeFunction

        native_value, *native_grads = NativeFunction(traced)(new_inputs)
        # Native tanh rounds differently; 1 − tanh² then cancels, and large derivatives amplify it.
        results.append(((native_value, native_grads), 1e3))
    for result, ulp_count in results:
        for actual, expected in zip([result[0], *result[1]], [value, *grads], strict=True):
            np.testing.assert_allclose(
                actual,
                expected,
                rtol=1e3 * np.finfo(dtype).eps,
                atol=ulp_count * np.finfo(dtype).eps,
                strict=True,
            )


def test_op_cases_cover_every_op_and_numpy_override(monkeypatch):
    called = set()
    for method in ("apply_op", "__array_function__", "__array_ufunc__"):

        def record_call(
            self, op_or_function, *args, original=getattr(tg.Tensor, method), **options
        ):
            called.add(op_or_function)
            return original(self, op_or_function, *args, **options)

        monkeypatch.setattr(tg.Tensor, method, record_call)
    for function, _, inputs in OP_CASES.values():
        tg.to_program(tg.grad(make_scalar_loss(function), tuple(range(len(inputs)))), *inputs)
    modules = [
        module
        for name, module in sys.modules.items()
        if name.startswith(("tinygrad_es.ops", "nn.losses"))
    ]
    ops = {op for module in modules for op in vars(module).values() if isinstance(op, Op)}
    assert len(ops) > 50
    # The tests of write buffers cover "read", and those of dropout cover "random".
    assert {op.name for op in ops - called} == {"read", "random"}
    assert {
        function
        for function, override in NUMPY_OVERRIDES.items()
        if not {function, override} & called
    } == set()
