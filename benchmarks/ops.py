"""NumPy's functions here and in HIPS autograd: `python benchmarks/ops.py [NAME...]`.

Each is timed as a user calls it: the gradient of Σ w·f(x), from an array to an array. A second
figure is the marginal cost of one more call of f, without the overhead of `grad` and the sum.
"""

import statistics
import sys
import timeit

import autograd
import autograd.numpy
import autograd.scipy.special
import numpy as np
import scipy.special

import tinygrad_es as tg

SIZES = {"small": 4, "large": 500}  # x is a square matrix of this order
CALL_COUNT = 3  # for the second figure

UNARY_NAMES = "tan arcsin arccos arctan sinh cosh arcsinh arctanh exp2 log2 log10 reciprocal fabs"
UNARY_NAMES += " deg2rad rad2deg floor ceil trunc rint round nan_to_num flipud fliplr rot90 diag"
UNARY_NAMES += " tril triu atleast_3d cumsum diff trace"
BINARY_NAMES = "logaddexp logaddexp2 arctan2 hypot mod fmax fmin append inner tensordot"

CASES = {name: lambda xp, x, name=name: getattr(xp, name)(x) for name in UNARY_NAMES.split()}
CASES |= {name: lambda xp, x, name=name: getattr(xp, name)(x, x.T) for name in BINARY_NAMES.split()}
for name in ("hstack", "vstack", "column_stack"):
    CASES[name] = lambda xp, x, name=name: getattr(xp, name)([x, x])
for name in ("split", "array_split", "hsplit", "vsplit"):
    CASES[name] = lambda xp, x, name=name: getattr(xp, name)(x, 2)[1]
for name in ("expit", "logit", "erf", "gammaln"):
    CASES[name] = lambda xp, x, name=name: getattr(get_special_module(xp), name)(x)
for name in ("inv", "det", "cholesky"):
    CASES[name] = lambda xp, x, name=name: getattr(xp.linalg, name)(x)
CASES |= {
    "arccosh": lambda xp, x: xp.arccosh(x + 1),
    "moveaxis": lambda xp, x: xp.moveaxis(x, 0, 1),
    "diagonal": lambda xp, x: xp.diagonal(x, 0, -1, -2),
    "repeat": lambda xp, x: xp.repeat(x, 2, axis=0),
    "tile": lambda xp, x: xp.tile(x, (2, 1)),
    "roll": lambda xp, x: xp.roll(x, 1, axis=1),
    "pad": lambda xp, x: xp.pad(x, 1, mode="constant"),
    "sort": lambda xp, x: xp.sort(xp.ravel(x)),
    "kron": lambda xp, x: xp.kron(x, np.eye(2)),
    "einsum": lambda xp, x: xp.einsum("ij,kj->ik", x, x),
    "einsum, 3": lambda xp, x: xp.einsum("i,ij,j", x[0], x, x[1]),
    "solve": lambda xp, x: xp.linalg.solve(x, x[0]),
    "slogdet": lambda xp, x: xp.linalg.slogdet(x)[1],
    # HIPS autograd has no rule for these, so it runs the usual equivalent.
    "take": lambda xp, x: np.take(x, [0, 2, 2], 0) if xp is np else x[[0, 2, 2]],
    "take_along_axis": lambda xp, x: (
        np.take_along_axis(x, np.ones((len(x), 1), int), 1)
        if xp is np
        else x[np.arange(len(x))[:, None], np.ones((len(x), 1), int)]
    ),
    "ndtr": lambda xp, x: (
        scipy.special.ndtr(x) if xp is np else (1 + get_special_module(xp).erf(x / 2**0.5)) / 2
    ),
}


def get_special_module(xp):
    return scipy.special if xp is np else autograd.scipy.special


def make_test_matrix(order):
    """Return a symmetric, positive definite matrix with elements between 0 and 1."""
    noise = np.random.default_rng(0).uniform(0.01, 0.1, (order, order)) / order
    return noise + noise.T + 0.7 * np.eye(order)


def measure_seconds(function, x):
    call_count = max(1, int(0.004 / timeit.timeit(lambda: function(x), number=1)))
    return min(timeit.repeat(lambda: function(x), number=call_count, repeat=7)) / call_count


def measure_case(case, x):
    """Return the total and marginal times of the gradient, for tinygrad-es and then for HIPS."""
    w, times, gradients = np.random.default_rng(1).random(np.shape(case(np, x))), [], []
    for xp, grad in ((np, tg.grad), (autograd.numpy, autograd.grad)):
        grad_single = grad(lambda x, xp=xp: xp.sum(w * case(xp, x)))
        grad_repeated = grad(
            lambda x, xp=xp: xp.sum(w * sum(case(xp, x) for _ in range(CALL_COUNT)))
        )
        gradients.append(grad_single(x) + grad_single(x).T)  # HIPS symmetrises that of cholesky
        total_seconds = measure_seconds(grad_single, x)
        marginal_seconds = (measure_seconds(grad_repeated, x) - total_seconds) / (CALL_COUNT - 1)
        times.append((total_seconds, marginal_seconds))
    np.testing.assert_allclose(*gradients, rtol=1e-6, atol=1e-9)
    return times


if __name__ == "__main__":
    speedups_by_column = {}
    print("µs here, in HIPS, and HIPS ÷ here:", *(f"{size}, whole and one more;" for size in SIZES))
    for name in sys.argv[1:] or CASES:
        cells = []
        for size, order in SIZES.items():
            times = measure_case(CASES[name], make_test_matrix(order))
            for metric, seconds, hips_seconds in zip(("whole", "one more"), *times, strict=True):
                speedup = hips_seconds / seconds
                speedups_by_column.setdefault(f"{size}, {metric}", {})[name] = speedup
                cells.append(f"{1e6 * seconds:7.0f} {1e6 * hips_seconds:7.0f} {speedup:5.2f}×")
        print(f"{name:16}", *cells, sep=" | ", flush=True)
    for column, speedups in speedups_by_column.items():
        slower_names = sorted((name for name in speedups if speedups[name] < 1), key=speedups.get)
        median = statistics.median(speedups.values())
        print(f"{column}: median {median:.2f}×; slower on {len(slower_names)} of")
        entries = (f"{name} {speedups[name]:.2f}" for name in slower_names)
        print(f"  {len(speedups)}:", ", ".join(entries))
