"""With `compile=True`, a custom model gives the eager result, or a clear error."""

import copy
import random
from argparse import Namespace
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nn
import tinygrad_es as tg

pytestmark = pytest.mark.usefixtures("backend")
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 3)), RNG.normal(size=(6, 1))
TOKENS = RNG.integers(-5, 5, size=(6, 2))

# Each takes a batch of 6 × 2 × 4 numbers and a 4 × 4 weight, and keeps the shape.
BLOCKS = [
    lambda h, w: h + np.sin(h @ w),
    lambda h, w: np.cos(h) * w[0] + w[[1, 1]],
    lambda h, w: tg.softmax(h @ w @ h.transpose(0, 2, 1)) @ h,
    lambda h, w: np.concatenate([h[..., :1], np.tanh(h @ w)[..., 1:]], axis=-1),
    lambda h, w: np.stack([h[:, 1] @ w, h[:, 0]], axis=1),
    lambda h, w: (h - h.mean(0)) * (h.var(-1, keepdims=True) + 1) ** -0.5 @ w,
    lambda h, w: h.max(1, keepdims=True) * w[1] - h.sum((0, 2), keepdims=True) / 24 + h,
    lambda h, w: h[::-1, :, ::-1] * w[np.arange(4), [0, 2, 2, 1]],
    lambda h, w: np.where(h > 0, h @ w, h[:, :, [3, 0, 0, 1]]),
    lambda h, w: np.einsum("bti,ij->btj", np.cumsum(h, 1), w),
]


class BlockModel(nn.Module):
    def __init__(self, blocks, dtype):
        rng = np.random.default_rng(1)
        self.table, *self.weights = (
            tg.Tensor(0.4 * rng.normal(size=shape).astype(dtype), requires_grad=True)
            for shape in [(5, 4), *[(4, 4)] * len(blocks)]
        )
        self.blocks, self.dropout = blocks, nn.Dropout(0.2, seed=0)
        self.head = nn.Linear(8, 1, seed=0, dtype=dtype)

    def forward(self, tokens):
        h = self.table[tokens]
        for block_index, w in zip(self.blocks, self.weights, strict=True):
            h = BLOCKS[block_index](h, w)
        return self.head(self.dropout(h.reshape(6, 8)))


class CustomModel(nn.Module):
    def __init__(self, function=lambda self, h: h * self.scale):
        self.layer, self.function, self.scale = nn.Linear(3, 1, seed=0), function, 1.0

    def forward(self, x):
        return self.function(self, self.layer(x))


def compute_mse(prediction, target):
    return ((prediction - target) ** 2).mean()


def make_step(model, loss=compute_mse, compile=True):
    return nn.train_step(model, loss, nn.Adam(model.parameters(), 0.01), compile=compile)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, len(BLOCKS) - 1), max_size=3), st.sampled_from(["f4", "f8"]))
def test_random_model_matches_eager_steps(blocks, dtype):
    def run_training(compile):
        model = BlockModel(blocks, np.dtype(dtype))

        def compute_loss(prediction, target):
            return compute_mse(prediction, target) + 0.01 * sum(
                (w**2).sum() for w in model.parameters()
            )

        step = nn.train_step(model, compute_loss, nn.SGD(model.parameters(), 0.02), compile=compile)
        losses = [step(TOKENS, Y) for _ in range(12)]
        assert ("eagerly" in repr(step)) != compile
        return np.concatenate([losses, *model.state_dict().values()], axis=None)

    assert_allclose(run_training(True), run_training(False), atol=1e-10 if dtype == "f8" else 1e-4)


@pytest.mark.parametrize("block", range(8))
def test_supported_blocks_compile_without_numpy_fallback(block, backend):
    steps = [
        make_step(BlockModel([block], np.float64), compile=compile) for compile in (True, False)
    ]
    assert_allclose(*([step(TOKENS, Y) for _ in range(6)] for step in steps), atol=1e-10)
    assert repr(steps[0]).endswith("natively>" if backend == "native" else ">")
    assert "BlockModel has a forward of your own; compile=True" in repr(steps[1])


SETTINGS = {"factor": 1.0}


@pytest.mark.parametrize("changed", ["attribute", "array", "closure", "global", "object", "class"])
def test_change_between_steps_takes_effect_immediately(changed):
    def run_training(compile):
        class GainModel(CustomModel):
            gain = 1.0

        weight, options, SETTINGS["factor"] = 1.0, SimpleNamespace(k=1.0), 1.0
        model = GainModel(
            lambda model, h: (
                h * model.scale * model.mask * model.gain * options.k * SETTINGS["factor"]
            )
        )
        model.mask = np.ones(1)
        step = make_step(model, lambda p, t: weight * compute_mse(p, t), compile)
        losses = [step(X, Y) for _ in range(4)]
        model.scale, weight = 1.0 + (changed == "attribute"), 1.0 + (changed == "closure")
        model.mask += changed == "array"
        SETTINGS["factor"] += changed == "global"
        options.k += changed == "object"
        GainModel.gain += changed == "class"
        return losses + [step(X, Y) for _ in range(4)]

    assert_allclose(run_training(True), run_training(False), atol=1e-12)


def increment_scale(model, h):
    model.scale += 1
    return h


def branch_on_value(model, h):
    return h if h.sum() > 0 else -h


def modify_bias(model, h):
    with tg.no_grad():
        model.layer.bias *= 0.9
    return h


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            branch_on_value,
            r"line \d+ of test_custom_models.py, `return h if h.sum\(\) > 0 else -h`",
        ),
        (increment_scale, "changes `model.scale` at each step"),
        (lambda model, h: setattr(model, "cached", h) or h, "changes `model.cached` at each step"),
        (lambda model, h: h + np.random.normal(), "random numbers"),
        (lambda model, h: h * (random.random() < 2), "random numbers"),
        (lambda model, h: h + RNG.normal(), "random numbers"),
        (lambda model, h: h.detach() * model.layer.weight.sum(), "does not depend on layer.bias"),
        (modify_bias, "cannot be traced"),
    ],
)
def test_untraceable_side_effect_raises_compile_error(function, message):
    model = CustomModel(function)
    step = make_step(model)
    with pytest.raises(RuntimeError, match=message):
        for _ in range(5):
            step(X, Y)
    assert np.isfinite(model.predict(X)).all() and len(model.parameters()) == 2


def test_trace_that_differs_from_eager_raises_compile_error():
    step = make_step(
        CustomModel(), lambda p, t: compute_mse(p, t) * (1 + isinstance(t, np.ndarray))
    )
    step(X, Y)
    with pytest.raises(RuntimeError, match="traced loss differs from the eager one"):
        step(X, Y)


def test_callback_change_to_large_array_takes_effect():
    def run_training(compile):
        large_array = np.ones(20_000)
        model = CustomModel(lambda model, h: h * large_array[0])
        options = {"loss": compute_mse, "optimizer": nn.SGD(model.parameters(), 0.01), "epochs": 20}
        modify_array = lambda history: large_array.fill(len(history.loss) // 6)  # noqa: E731
        return nn.fit(model, X, Y, callback=modify_array, compile=compile, **options).loss

    assert_allclose(run_training(True), run_training(False))


@pytest.mark.parametrize("warmup_steps", [1, 5])
def test_invalid_batch_raises_eager_error_without_update(warmup_steps):
    model = BlockModel([0], np.float64)
    step = make_step(model)
    for _ in range(warmup_steps):
        step(TOKENS, Y)
    initial_state = model.state_dict()
    for tokens, y, error_type in [
        (TOKENS + 5, Y, IndexError),
        (TOKENS - 6, Y, IndexError),
        (TOKENS, Y * np.nan, FloatingPointError),
    ]:
        with pytest.raises(error_type):
            step(tokens, y)
    for key, value in model.state_dict().items():
        assert_array_equal(value, initial_state[key])


def test_compiled_fit_and_copied_step_match_eager():
    def run_training(compile):
        model = CustomModel()
        adam = nn.Adam(model.parameters(), 0.01)
        options = {"batch_size": 4, "seed": 0, "validation": (X, Y), "compile": compile}
        history = nn.fit(model, X, Y[:, 0], loss=compute_mse, optimizer=adam, epochs=30, **options)
        step = make_step(model, compile=compile)
        return history.loss + history.val_loss + [copy.deepcopy(step)(X, Y), step(X, Y)]

    assert_allclose(run_training(True), run_training(False), atol=1e-12)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, pd.DataFrame])
def test_integer_inputs_stay_integers_in_lists_and_dataframes(convert):
    steps = [make_step(BlockModel([], np.float64), compile=compile) for compile in (True, False)]
    assert_allclose(*([step(convert(TOKENS), Y) for _ in range(4)] for step in steps))


@dataclass(slots=True)
class SlottedConfig:
    k: float = 1.0


@pytest.mark.parametrize("changed", ["critic", "slots", "arguments", "rate", "deque"])
def test_change_to_state_read_by_loss_takes_effect(changed):
    def run_training(compile):
        model, critic = CustomModel(), nn.Linear(1, 1, seed=1)
        slots, arguments, recent = SlottedConfig(), Namespace(k=1.0), deque([1.0], 1)
        sgd = nn.SGD(model.parameters(), 0.01)

        def compute_loss(prediction, target):
            return (
                compute_mse(critic(prediction), target)
                * slots.k
                * arguments.k
                * recent[0]
                * (1 + sgd.lr)
            )

        step = nn.train_step(model, compute_loss, sgd, compile=compile)
        losses = [step(X, Y) for _ in range(4)]
        assert ("eagerly" in repr(step)) != compile
        critic.weight.data[...] += changed == "critic"
        slots.k += changed == "slots"
        arguments.k += changed == "arguments"
        recent.append(1.0 + (changed == "deque"))
        if changed == "rate":
            sgd.lr = 0.02
        return losses + [step(X, Y) for _ in range(4)]

    assert_allclose(run_training(True), run_training(False), atol=1e-12)


def test_max_and_sum_over_short_rows_match_eager():
    def compute_loss(prediction, target):
        products = prediction * target
        return (
            products.max(1) * products.sum(-1) + np.minimum(products, 0.1).max(-1, keepdims=True).T
        ).mean()

    x, y = np.random.default_rng(0).normal(size=(2, 40, 3))
    steps = [make_step(CustomModel(), compute_loss, compile) for compile in (True, False)]
    assert_allclose(*([step(x, y) for _ in range(5)] for step in steps), atol=1e-12)


def test_integer_ufunc_argument_stays_integer():
    compiled, eager = (
        make_step(CustomModel(lambda _, h: np.ldexp(h, 2)), compile=compile)
        for compile in (True, False)
    )
    assert_allclose([compiled(X, Y) for _ in range(4)], [eager(X, Y) for _ in range(4)])


@pytest.mark.parametrize("output_count", [1, 2, 3])
def test_large_layer_with_few_outputs_matches_eager(output_count):
    x, y = RNG.normal(size=(120, 3)), RNG.normal(size=(120, output_count))
    compiled, eager = (
        make_step(nn.MLP([3, 90, output_count], seed=0), compile=compile)
        for compile in (True, False)
    )
    assert_allclose([compiled(x, y) for _ in range(4)], [eager(x, y) for _ in range(4)])


def test_minibatches_are_independent_of_memory_order():
    def compute_losses(x):
        model = CustomModel()
        options = {"optimizer": nn.SGD(model.parameters(), 0.1), "batch_size": 2, "seed": 0}
        return nn.fit(model, x, Y, loss=compute_mse, epochs=3, compile=True, **options).loss

    assert_allclose(compute_losses(np.asfortranarray(X)), compute_losses(X))
