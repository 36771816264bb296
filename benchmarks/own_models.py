"""Models with a custom forward and loss, compiled by `train_step` and by `jax.jit`.

Each is written once, for any NumPy-like module. Run: python benchmarks/own_models.py [rounds]
"""

import multiprocessing
import statistics
import sys
import time
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from sklearn import datasets
from sklearn.neural_network import MLPClassifier

import nn
import tinygrad_es as tg

RNG, LEARNING_RATE = np.random.default_rng(0), 0.01


def sample_normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def log_softmax(xp, z):
    z = z - z.max(-1, keepdims=True)
    return z - xp.log(xp.exp(z).sum(-1, keepdims=True))


def compute_mse(xp, output, target):
    return ((output - target) ** 2).mean()


def compute_huber_loss(xp, y, t):
    return xp.where(abs(y - t) < 1, 0.5 * (y - t) ** 2, abs(y - t) - 0.5).mean()


def compute_cross_entropy(xp, output, target):
    return -log_softmax(xp, output)[np.arange(len(target)), target].mean()


def compute_quantile_loss(xp, output, target):
    return xp.maximum(0.9 * (target - output), -0.1 * (target - output)).mean()


def forward_residual(xp, w, x):
    h = x @ w[0]
    for a, b in (w[1:3], w[3:5]):
        centered = h - h.mean(-1, keepdims=True)
        normalized = centered / xp.sqrt((centered**2).mean(-1, keepdims=True) + 1e-5)
        h = h + xp.maximum(normalized @ a, 0) @ b
    return h @ w[5]


def forward_embedding(xp, w, x):
    return xp.tanh(w[0][x].reshape(len(x), -1) @ w[1] + w[2]) @ w[3]


def forward_recurrent(xp, w, x):
    h = xp.tanh(x[:, 0] @ w[0])
    for t in range(1, x.shape[1]):
        h = xp.tanh(x[:, t] @ w[0] + h @ w[1] + w[2])
    return h @ w[3]


def forward_attention(xp, w, x):
    q, k, v = (x @ weight for weight in w[:3])
    weights = xp.exp(log_softmax(xp, q @ k.transpose(0, 2, 1) / 4))
    return (weights @ v).mean(1) @ w[3]


def forward_two_branches(xp, w, x):
    left, right = xp.tanh(x[:, :6] @ w[0]), xp.maximum(x[:, 6:] @ w[1], 0)
    return xp.concatenate([left, right], axis=1) @ w[2] + w[3]


def forward_sines(xp, w, x):
    return xp.sin(xp.sin(3 * (x @ w[0]) + w[1]) @ w[2]) @ w[3]


def forward_gated(xp, w, x):
    h = xp.tanh(x[:, 0] @ w[0][:3, :12])
    for t in range(1, x.shape[1]):
        preactivations = xp.concatenate([x[:, t], h], axis=1) @ w[0]
        gate = 1 / (1 + xp.exp(-preactivations[:, :12]))
        h = gate * h + (1 - gate) * xp.tanh(preactivations[:, 12:])
    return h @ w[1]


def forward_convolution(xp, w, x):
    h = sum(x[:, i : i + 14] @ w[i] for i in range(3))
    return xp.maximum(h, 0).max(1) @ w[3]


def forward_factors(xp, w, x):
    return (w[0][x[:, 0]] * w[1][x[:, 1]]).sum(1, keepdims=True)


def sample_indices(high, *shape):
    return RNG.integers(high, size=shape, dtype=np.int32)


# The forward, the loss, the shapes of the weights, x and y. No kernel was tuned to the last four.
MODELS = {
    "residual": (
        forward_residual,
        compute_huber_loss,
        [(8, 24), *[(24, 24)] * 4, (24, 2)],
        sample_normal(32, 8),
        sample_normal(32, 2),
    ),
    "embedding": (
        forward_embedding,
        compute_cross_entropy,
        [(27, 8), (24, 48), (48,), (48, 27)],
        sample_indices(27, 32, 3),
        sample_indices(27, 32),
    ),
    "recurrent": (
        forward_recurrent,
        compute_mse,
        [(2, 16), (16, 16), (16,), (16, 1)],
        sample_normal(16, 9, 2),
        sample_normal(16, 1),
    ),
    "attention": (
        forward_attention,
        compute_cross_entropy,
        [*[(16, 16)] * 3, (16, 4)],
        sample_normal(8, 8, 16),
        sample_indices(4, 8),
    ),
    "two_branches": (
        forward_two_branches,
        compute_quantile_loss,
        [(6, 16), (4, 16), (32, 1), (1,)],
        sample_normal(50, 10),
        sample_normal(50, 1),
    ),
    "sines": (
        forward_sines,
        compute_mse,
        [(2, 24), (24,), (24, 24), (24, 1)],
        sample_normal(40, 2),
        sample_normal(40, 1),
    ),
    "gated": (
        forward_gated,
        compute_huber_loss,
        [(15, 24), (12, 2)],
        sample_normal(10, 6, 3),
        sample_normal(10, 2),
    ),
    "convolution": (
        forward_convolution,
        compute_cross_entropy,
        [*[(4, 12)] * 3, (12, 3)],
        sample_normal(12, 16, 4),
        sample_indices(3, 12),
    ),
    "factors": (
        forward_factors,
        compute_mse,
        [(60, 10), (90, 10)],
        sample_indices(60, 48, 2),
        sample_normal(48, 1),
    ),
}


class FunctionalModel(nn.Module):
    def __init__(self, function, weights):
        self.function = function
        self.weights = [tg.Tensor(weight, requires_grad=True) for weight in weights]

    def forward(self, x):
        return self.function(np, self.weights, x)


def measure_seconds(function, synchronize=lambda: None, warmup_seconds=1.0):
    """Return the time of one call: the median of five timings of 0.04 s each."""
    warmup_deadline = time.perf_counter() + warmup_seconds
    while time.perf_counter() < warmup_deadline:
        function()
    times = []
    for _ in range(5):
        synchronize()
        start_time, call_count = time.perf_counter(), 0
        while time.perf_counter() < start_time + 0.04:
            for _ in range(10):
                function()
            call_count += 10
        synchronize()
        times.append((time.perf_counter() - start_time) / call_count)
    return statistics.median(times)


def measure_training_steps(forward, loss, shapes, x, y):
    weights = [0.2 * sample_normal(*shape) for shape in shapes]
    model = FunctionalModel(forward, weights)
    optimizer = nn.SGD(model.parameters(), LEARNING_RATE)
    step = nn.train_step(
        model, lambda output, target: loss(np, output, target), optimizer, compile=True
    )

    def update_weights(weights, x, y):
        value, gradients = jax.value_and_grad(lambda w: loss(jnp, forward(jnp, w, x), y))(weights)
        return [w - LEARNING_RATE * g for w, g in zip(weights, gradients, strict=True)], value

    jitted_update = jax.jit(update_weights, donate_argnums=0)
    state, batch = [list(map(jnp.array, weights)), None], (jnp.array(x), jnp.array(y))

    def run_jax_step():
        state[:] = jitted_update(state[0], *batch)

    for _ in range(20):
        run_jax_step()
        np.testing.assert_allclose(step(x, y), state[1], rtol=1e-3)
    while "natively after" in repr(step):
        step(x, y)
    return (
        measure_seconds(lambda: step(x, y), warmup_seconds=0.2),
        measure_seconds(run_jax_step, lambda: jax.block_until_ready(state), 0.2),
    )


def advance_pendulum(xp, state, friction):
    angle, speed = state
    speed = speed + 0.02 * (-9.8 * xp.sin(angle) - friction * speed)
    return angle + 0.02 * speed, speed


def measure_simulation():
    def compute_final_angle(friction):
        state = 1.0 + 0 * friction, 0 * friction
        for _ in range(250):
            state = advance_pendulum(np, state, friction)
        return state[0]

    def scan_final_angle(friction):
        initial_state = jnp.ones_like(friction), jnp.zeros_like(friction)
        final_state, _ = jax.lax.scan(
            lambda state, _: (advance_pendulum(jnp, state, friction), None),
            initial_state,
            length=250,
        )
        return final_state[0]

    program, x = tg.to_program(tg.grad(compute_final_angle), 0.3), np.array(0.3)
    with jax.enable_x64(True):
        jax_program, device_x = jax.jit(jax.grad(scan_final_angle)), jnp.array(x)
        np.testing.assert_allclose(program(x), jax_program(device_x))
        for _ in range(1000):
            program(x)
        synchronize = jax_program(device_x).block_until_ready
        return (
            measure_seconds(lambda: program(x)),
            measure_seconds(lambda: jax_program(device_x), synchronize),
        )


def measure_jacobian():
    t, x = np.linspace(0, 5, 250), np.array([1.0, 0.5, 3.0])

    def compute_curve(params):
        return params[0] * np.exp(-params[1] * t) * np.sin(params[2] * t)

    def compute_columns():
        return [tg.jvp(compute_curve, (x,), (tangent,)) for tangent in np.eye(3)]

    return (
        measure_seconds(lambda: tg.jacobian(compute_curve)(x), warmup_seconds=0.1),
        measure_seconds(compute_columns, warmup_seconds=0.1),
    )


def measure_fit(dataset_name, has_callback):
    """Time 200 epochs of `fit`, compilation included, and of MLPClassifier, at its defaults."""
    callback = (lambda history: None) if has_callback else None
    x, y = getattr(datasets, f"load_{dataset_name}")(return_X_y=True)
    x = (x - x.mean(0)) / (x.std(0) + 1e-9)
    start_time = time.perf_counter()
    # MLPClassifier also uses one output for two classes.
    output_count, loss = (
        (1, nn.bce_with_logits) if y.max() == 1 else (y.max() + 1, nn.cross_entropy)
    )
    model = nn.MLP([x.shape[1], 100, output_count], seed=0)
    optimizer = nn.Adam(model.parameters(), weight_decay=1e-4 / min(len(x), 200))
    options = {"epochs": 200, "batch_size": 200, "seed": 0, "callback": callback}
    nn.fit(model, x, y, loss=loss, optimizer=optimizer, **options)
    sklearn_start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        MLPClassifier(n_iter_no_change=200, random_state=0).fit(x, y)
    return sklearn_start_time - start_time, time.perf_counter() - sklearn_start_time


def call_in_subprocess(function, *args):
    """Return `function(*args)` from a new process, so that the time includes LLVM's startup."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def run_benchmark(label, measure_pair, round_count):
    """Print one row of the table, and return the median speedup over the baseline."""
    pairs = [measure_pair() for _ in range(round_count)]
    median, baseline_median = 1e6 * np.median(pairs, axis=0)
    speedups = sorted(baseline_seconds / seconds for seconds, baseline_seconds in pairs)
    speedup_range = f"{speedups[0]:.1f} to {speedups[-1]:.1f}×"
    print(f"| {label} | {median:,.1f} | {baseline_median:,.1f} | {speedup_range} |")
    return statistics.median(speedups)


def main(round_count):
    print("| µs | Ours | The peer | Speed |\n|---|--:|--:|--:|")
    speedups = [
        run_benchmark(name, partial(measure_training_steps, *specification), round_count)
        for name, specification in MODELS.items()
    ]
    print(f"| Geometric mean of the medians | | | {statistics.geometric_mean(speedups):.1f}× |")
    run_benchmark("simulation", measure_simulation, round_count)
    run_benchmark("jacobian", measure_jacobian, round_count)
    for dataset_name in ("wine", "breast_cancer", "digits"):
        for suffix in ("", ", with a callback"):
            measure_pair = partial(call_in_subprocess, measure_fit, dataset_name, bool(suffix))
            run_benchmark(f"fit on {dataset_name}{suffix}", measure_pair, round_count)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
