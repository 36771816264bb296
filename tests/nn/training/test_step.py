"""A compiled step equals the eager one, whatever changes between steps."""

import copy
import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nn
import tinygrad_es as tg
from nn.layers import ACTIVATIONS
from nn.training.eager import EagerStep
from tinygrad_es.codegen.trace import Instruction

pytestmark = pytest.mark.usefixtures("backend")
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 3)), RNG.dirichlet([1, 1], 6)
OPTIMIZER_FACTORIES = [
    lambda parameters: nn.SGD(parameters, 0.1),
    lambda parameters: nn.SGD(parameters, 0.05, momentum=0.9, weight_decay=0.01),
    lambda parameters: nn.Adam(parameters, 0.01, weight_decay=0.01),
]


def make_manual_step(model, loss, optimizer):
    def run_step(x, y):
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        return value.item()

    return run_step


@pytest.fixture
def eager_step_calls(monkeypatch):
    calls, original = [], EagerStep.compute_gradients
    monkeypatch.setattr(
        EagerStep, "compute_gradients", lambda *args: calls.append(1) or original(*args)
    )
    return calls


def assert_same_parameters(actual_model, expected_model, tolerance=1e-11):
    for actual, expected in zip(
        actual_model.parameters(), expected_model.parameters(), strict=True
    ):
        with tg.no_grad():  # not `.data`, whose access the step would have to detect
            assert_allclose(np.array(actual), np.array(expected), atol=tolerance, strict=True)
        assert (actual.grad is None) == (expected.grad is None)
        if actual.grad is not None:
            assert_allclose(actual.grad, expected.grad, atol=tolerance)


@pytest.mark.parametrize("row_count", [1, 6])
@pytest.mark.parametrize(
    "loss", [nn.half_sse, nn.mse, nn.bce, nn.bce_with_logits, nn.cross_entropy]
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_builtin_layers_and_losses_compile_and_match_eager(
    activation, loss, row_count, eager_step_calls
):
    dtype = np.float32 if activation in ("relu", "tanh") else np.float64
    models = [
        nn.MLP(
            [3, 4, 4, 2],
            [activation, activation, "sigmoid" if loss is nn.bce else "identity"],
            seed=0,
            dtype=dtype,
        )
        for _ in range(2)
    ]
    compiled, eager = (
        make_step(model, loss, nn.SGD(model.parameters(), 0.1))
        for make_step, model in zip((nn.train_step, make_manual_step), models, strict=True)
    )
    for offset in range(5):
        x, y = (
            X[:row_count] + offset,
            Y[:row_count].argmax(1)
            if loss is nn.cross_entropy and row_count > 1
            else Y[:row_count],
        )
        assert compiled(x, y) == pytest.approx(eager(x, y), rel=1e-5)
    assert_same_parameters(*models, 1e4 * np.finfo(dtype).eps)
    assert len(eager_step_calls) == 2


class TrainingScenario:
    def __init__(self, make_step, make_optimizer):
        shared = nn.Linear(4, 4, seed=1)
        inner = nn.Sequential(shared, nn.LeakyReLU(0.1), nn.Dropout(0.3, seed=0), shared)
        self.model = nn.Sequential(
            nn.Linear(3, 4, seed=0), nn.Tanh(), inner, nn.Linear(4, 2, seed=2)
        )
        self.optimizer = make_optimizer(self.model.parameters())
        self.step = make_step(self.model, nn.mse, self.optimizer)
        self.x, self.y, self.held_array, self.graph = X, Y, self.model[0].weight.data, None

    def apply_change(self, change_id):
        model, optimizer, w = self.model, self.optimizer, self.model[0].weight
        match change_id:
            case 0:
                optimizer.lr *= 0.5
            case 1:
                model.train(not model.training)
            case 2:
                w.data[0] += 0.1
            case 3:
                w.requires_grad = not w.requires_grad
            case 4:
                model.layers[1] = nn.ELU() if isinstance(model[1], nn.Tanh) else nn.Tanh()
            case 5:
                self.x, self.y = (X[:2], Y[:2].tolist()) if len(self.x) == 6 else (X, tg.Tensor(Y))
            case 6:
                model[2][1].negative_slope += 0.1
                model[2][2].p /= 2
            case 7:
                self.held_array, _ = w.data, self.held_array.fill(0)
            case 8:
                make_manual_step(model, nn.mse, optimizer)(X, Y)
            case 9:
                model[3] = nn.Linear(4, 2, seed=3)
            case 10:
                model[0].bias = None
            case 11:
                optimizer.weight_decay += 0.01
                optimizer.state.clear()
            case 12:
                self.x = (2 * self.x).astype(int)
            case 13:
                self.graph = model(probe := tg.Tensor(X, requires_grad=True)).sum(), probe
            case 14:
                model.load_state_dict(
                    {key: 0.9 * array for key, array in model.state_dict().items()}
                )


@settings(max_examples=80)
@given(st.sampled_from(OPTIMIZER_FACTORIES), st.lists(st.integers(0, 14), max_size=5))
def test_step_detects_any_change_between_steps(make_optimizer, changes):
    compiled, eager = scenarios = (
        TrainingScenario(nn.train_step, make_optimizer),
        TrainingScenario(make_manual_step, make_optimizer),
    )
    for change_id in [None, *changes]:
        for scenario in scenarios:
            scenario.apply_change(change_id)
        for _ in range(4):
            assert compiled.step(compiled.x, compiled.y) == pytest.approx(
                eager.step(eager.x, eager.y)
            )
        assert_same_parameters(compiled.model, eager.model)
    assert_allclose(compiled.held_array, eager.held_array, atol=1e-11)
    if (
        compiled.graph
    ):  # recorded before later steps, so it must still hold the weights of that moment
        for scenario in scenarios:
            scenario.graph[0].backward()
        assert_allclose(compiled.graph[1].grad, eager.graph[1].grad, atol=1e-11)


@pytest.mark.parametrize("make_optimizer", OPTIMIZER_FACTORIES)
def test_dropout_and_optimizer_state_do_not_prevent_compilation(make_optimizer, eager_step_calls):
    scenario = TrainingScenario(nn.train_step, make_optimizer)
    for _ in range(6):
        scenario.step(X, Y)
        scenario.apply_change(0)
    assert len(eager_step_calls) == 2


def train_model(make_step, step_count=4):
    model = nn.MLP([3, 4, 2], "tanh", seed=0)
    optimizer = nn.Adam(model.parameters(), 0.01)
    step = make_step(model, nn.mse, optimizer)
    for _ in range(step_count):
        step(X, Y)
    return model, optimizer, step


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copied_step_trains_copied_model(clone):
    model, _, model.step = train_model(nn.train_step)
    model_copy = clone(model)
    for _ in range(4):
        model_copy.step(X, Y)
    assert_same_parameters(model, train_model(make_manual_step)[0])
    assert_same_parameters(model_copy, train_model(make_manual_step, 8)[0])


PATCHES = {
    "optimizer.step": lambda model, optimizer: (optimizer, "step", lambda: None),
    "optimizer.zero_grad": lambda model, optimizer: (optimizer, "zero_grad", lambda: None),
    "optimizer.update": lambda model, optimizer: (
        optimizer,
        "update",
        lambda w, g, s: (w - g / abs(g).max(), s),
    ),
    "Adam.step": lambda model, optimizer: (nn.Adam, "step", lambda self: None),
    "Tanh.forward": lambda model, optimizer: (nn.Tanh, "forward", lambda self, x: x.sin()),
    "Tanh.function": lambda model, optimizer: (nn.Tanh, "function", tg.sin),
    "layer.forward": lambda model, optimizer: (model[1], "forward", tg.sin),
    "layer.__class__": lambda model, optimizer: (model[1], "__class__", nn.Sigmoid),
    "Module.__call__": lambda model, optimizer: (
        nn.Module,
        "__call__",
        lambda self, x: self.forward(x) / 2,
    ),
}


@pytest.mark.parametrize("patch", PATCHES.values(), ids=PATCHES)
def test_monkeypatch_after_compilation_takes_effect(patch):
    models = []
    for make_step in (nn.train_step, make_manual_step):
        model, optimizer, step = train_model(make_step)
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(*patch(model, optimizer))
            for _ in range(4):
                step(X, Y)
        models.append(model)
    assert_same_parameters(*models)


def test_step_sees_writes_to_frozen_weight_through_held_array():
    losses = []
    for make_step in (nn.train_step, make_manual_step):
        model = nn.MLP([3, 4, 2], "tanh", seed=0)
        model[0].weight.requires_grad = False
        held_array, step = (
            model[0].weight.data,
            make_step(model, nn.mse, nn.SGD(model.parameters(), 0.1)),
        )
        for _ in range(6):
            held_array *= 0.5
            losses.append(step(X, Y))
    assert losses[:6] == pytest.approx(losses[6:])


def test_concurrent_calls_of_one_step_are_serialized():
    model = nn.MLP([3, 64, 2], "tanh", seed=0)
    step = nn.train_step(model, nn.mse, nn.SGD(model.parameters(), 0))
    batches, interval = [X * k for k in range(4)] * 200, sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            losses = list(pool.map(lambda x: step(x, Y), batches))
    finally:
        sys.setswitchinterval(interval)
    assert_allclose(losses, [nn.mse(model(x), Y).item() for x in batches])


def test_custom_forward_runs_at_every_step():
    class CountingMLP(nn.MLP):
        call_count = 0

        def forward(self, x):
            self.call_count += 1
            return super().forward(x)

    model = CountingMLP([3, 2])
    step = nn.train_step(model, nn.mse, nn.SGD(model.parameters(), 0.1))
    for _ in range(5):
        step(X, Y)
    assert model.call_count == 5


def test_invalid_targets_and_non_finite_gradients_raise_without_update():
    model, labels = nn.MLP([3, 4, 2], "tanh", seed=0), Y.argmax(1)
    step = nn.train_step(model, nn.cross_entropy, nn.Adam(model.parameters()))
    for _ in range(4):
        step(X, labels)
    initial_state = model.state_dict()
    with pytest.raises(ValueError, match="label -1"):
        step(X, labels - 1)
    with pytest.raises(FloatingPointError, match="already held nan"):
        step(X * [1, np.nan, 1], labels)
    np.testing.assert_equal(model.state_dict(), initial_state)


def test_optimizer_state_snapshot_is_unchanged_by_later_steps():
    model = nn.MLP([3, 4, 2], seed=0)
    optimizer = nn.Adam(model.parameters())
    step, states = nn.train_step(model, nn.mse, optimizer), optimizer.state
    for _ in range(6):
        step(X, Y)
    weights, snapshot = model.state_dict(), dict(states)
    expected_losses = [step(X, Y) for _ in range(5)]
    assert [state.steps for state in (*snapshot.values(), *states.values())] == [6] * 4 + [11] * 4
    model.load_state_dict(weights)
    optimizer.state = snapshot
    assert [step(X, Y) for _ in range(5)] == expected_losses


def test_failed_step_draws_dropout_mask_once():
    def list_failed_steps(make_step):
        dropout, layer = nn.Dropout(0.5, seed=0), nn.Linear(1, 1)
        model = nn.Sequential(dropout, layer, nn.Sigmoid())
        layer.weight.data = [[100.0]]
        step, failed_indices = make_step(model, nn.bce, nn.SGD(model.parameters(), 0)), []
        for index in range(40):
            try:
                step(np.ones((1, 1)), np.zeros((1, 1)))
            except ValueError:
                failed_indices.append(index)
        return failed_indices

    assert 10 < len(list_failed_steps(make_manual_step)) < 30 and list_failed_steps(
        nn.train_step
    ) == list_failed_steps(make_manual_step)


def test_adam_state_overflow_raises_as_in_eager_step():
    model = nn.MLP([3, 2], seed=0, dtype=np.float32)
    step = nn.train_step(model, nn.mse, nn.Adam(model.parameters()))
    for _ in range(3):
        step(X, Y)
    with np.errstate(all="ignore"), pytest.raises(FloatingPointError, match="update"):
        step(X * 1e12, Y)


def test_uint8_labels_can_index_all_256_classes():
    model, labels = nn.MLP([3, 256], seed=0), np.array([0, 255, 7, 7, 1, 128], np.uint8)
    step = nn.train_step(model, nn.cross_entropy, nn.SGD(model.parameters(), 0))
    assert [step(X, labels) for _ in range(5)] == pytest.approx([step(X, labels.astype(int))] * 5)


def test_hyperparameter_schedule_and_unrelated_model_cause_no_recompilation(eager_step_calls):
    models = []
    for make_step in (nn.train_step, make_manual_step):
        model, other_model = nn.MLP([3, 4, 2], seed=0), nn.MLP([3, 2])
        optimizer = nn.Adam(model.parameters(), weight_decay=0.1)
        step = make_step(model, nn.mse, optimizer)
        for index in range(8):
            optimizer.betas, optimizer.weight_decay = (index / 10, 0.9), 0.1 + index / 100
            model.steps_taken, other_model[0] = index, nn.Linear(3, 2)
            step(X, Y)
        models.append(model)
    assert_same_parameters(*models)
    assert len(eager_step_calls) == 2


def test_model_is_freed_after_fit_without_cycle_collector():
    def fit_and_get_weakrefs():
        model = nn.MLP([3, 4, 2])
        optimizer = nn.Adam(model.parameters())
        nn.fit(model, X, Y, loss=nn.cross_entropy, optimizer=optimizer, epochs=5)
        cache = optimizer.program_cache
        buffers = [
            cache.state.weights.base,
            *(program.x.base for program in cache.programs.values()),
        ]
        return list(map(weakref.ref, [model, optimizer, *buffers]))

    gc.disable()
    try:
        assert [ref() for ref in fit_and_get_weakrefs()] == [None] * 4
        gc.collect()
        instruction_count = sum(type(x) is Instruction for x in gc.get_objects())
        fit_and_get_weakrefs()
        assert (
            sum(type(x) is Instruction for x in gc.get_objects()) == instruction_count
        )  # instructions hold arrays
    finally:
        gc.enable()


def test_step_accepts_single_example_with_scalar_label():
    models = [nn.MLP([3, 2], seed=0) for _ in range(2)]
    for make_step, model in zip((nn.train_step, make_manual_step), models, strict=True):
        step = make_step(model, nn.cross_entropy, nn.SGD(model.parameters(), 0.1))
        for _ in range(6):
            step(X[0], 1)
    assert_same_parameters(*models)
