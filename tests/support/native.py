"""Helpers for the tests of native kernels."""

import numpy as np
import pytest

from tinygrad_es.codegen.buffers import Stage, allocate_like
from tinygrad_es.codegen.numpy_calls import build_numpy_function
from tinygrad_es.codegen.trace import trace_function

parametrize_float_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def compile_native_function(function, *examples):
    """Return a `NativeFunction` with one result, that of `function` traced on `examples`."""
    from tinygrad_es.codegen.native.program import NativeFunction

    return NativeFunction(trace_function(lambda *tensors: [function(*tensors)], examples))


def run_native_kernels(function, *arrays):
    """Return `function(*arrays)`, traced on other values and run with no NumPy fallback."""
    from tinygrad_es.codegen.native import kernels

    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.delattr(kernels, "_make_numpy_call")
        return compile_native_function(function, *map(np.ones_like, arrays))(arrays)[0]


def assert_backends_match_eager(function, *arrays):
    """Assert that NumPy calls and kernels alone both give the results of `function`, twice over."""
    from tinygrad_es.codegen.native import kernels
    from tinygrad_es.codegen.native.program import NativeFunction

    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.delattr(kernels, "_make_numpy_call")
        expected_results = [np.asarray(result) for result in function(*arrays)]
        trace = trace_function(function, list(map(np.ones_like, arrays)))
        outputs = list(map(allocate_like, expected_results))
        run_numpy_calls = build_numpy_function([Stage(trace, arrays, outputs)])
        run_kernels = NativeFunction(trace)
        for _ in range(2):  # an accumulator that is not reset shows in the second run
            run_numpy_calls()
            for results in (outputs, run_kernels(arrays)):
                for actual, expected in zip(results, expected_results, strict=True):
                    np.testing.assert_array_equal(actual, expected, strict=True)
