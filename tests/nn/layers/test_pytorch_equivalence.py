"""Over random options, each layer has PyTorch's outputs, gradients, buffers and state dict."""

import importlib.util

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import nn
import tinygrad_es as tg

BOOLEANS, SIZES, EPSILONS = st.booleans(), st.integers(2, 4), st.sampled_from([1e-5, 0.1])


def make_pairs(low, high):
    return st.integers(low, high) | st.tuples(st.integers(low, high), st.integers(low, high))


def draw_image_shape(draw, channel_count):
    batch_shape = draw(st.sampled_from([(3,), (1,), ()]))
    return (*batch_shape, channel_count, draw(st.integers(4, 7)), draw(st.integers(4, 7)))


def draw_case(draw, name):
    """Return the layer's positional arguments, its keyword arguments, and the input's shape."""
    n, m = draw(SIZES), draw(SIZES)
    match name:
        case "Embedding":
            return (5, n, draw(st.none() | st.integers(-5, 4))), {}, (4, m)[: draw(SIZES) - 1]
        case "Flatten":
            return (draw(st.integers(0, 2)), draw(st.sampled_from([2, -1, -2]))), {}, (2, n, m, 3)
        case "LayerNorm":
            shape = draw(st.sampled_from([m, (n, m)]))
            return (shape, draw(EPSILONS), draw(BOOLEANS), draw(BOOLEANS)), {}, (3, n, m)
        case "BatchNorm1d" | "BatchNorm2d":
            momentum, flags = (
                draw(st.sampled_from([0.1, 0.7, None])),
                st.sampled_from([True, False]),
            )
            shape = (3, n, m, 2)[: 4 if name == "BatchNorm2d" else draw(st.integers(2, 3))]
            return (n, draw(EPSILONS), momentum, draw(flags), draw(flags)), {}, shape
        case "Conv2d":
            stride = draw(make_pairs(1, 3))
            padding = draw(make_pairs(0, 2) | st.just("same" if stride == 1 else "valid"))
            arguments = (n, m, draw(make_pairs(1, 4)), stride, padding)
            return arguments, {"bias": draw(BOOLEANS)}, draw_image_shape(draw, n)
        case "MaxPool2d" | "AvgPool2d":
            strides = st.none() | make_pairs(1, 3)
            arguments = draw(st.tuples(make_pairs(2, 4), strides, make_pairs(0, 1)))
            return arguments, {}, draw_image_shape(draw, n)
    nonlinearity = [draw(st.sampled_from(["tanh", "relu"]))] if name == "RNNCell" else []
    return (n, m, draw(BOOLEANS), *nonlinearity), {}, draw(st.sampled_from([(3, 2, n), (3, n)]))


def build_model(library, name, arguments, options, shape):
    """Precede the layer with a Linear, whose gradient tests that of the layer's input."""
    layer = getattr(library, name)(*arguments, **options)
    if name == "Embedding":
        return library.Sequential(layer)
    if not name.endswith("Cell"):
        return library.Sequential(library.Linear(shape[-1], shape[-1]), layer)

    class Unrolled(library.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.cell = library.Linear(shape[-1], shape[-1]), layer

        def forward(self, x):
            state = None
            for x_t in self.linear(x):
                state = self.cell(x_t, state)
            return state[0] + 2 * state[1] if name == "LSTMCell" else state

    return Unrolled()


@pytest.fixture(scope="module")
def torch(require_dependency):
    require_dependency(importlib.util.find_spec("torch"), "PyTorch")
    return importlib.import_module("torch")


def assert_matches_pytorch(torch, name, case, backend_description, path):
    rng, shape = np.random.default_rng(0), case[-1]
    model, reference = build_model(nn, name, *case), build_model(torch.nn, name, *case).double()
    with torch.no_grad():
        for parameter in reference.parameters():
            parameter.copy_(torch.tensor(rng.normal(size=parameter.shape)))
    model.load_state_dict(reference.state_dict())
    optimizer = nn.SGD(model.parameters(), 0.01)
    step = nn.train_step(model, nn.mse, optimizer, compile=name.endswith("Cell"))
    for _ in range(4):  # two eager steps, one in NumPy, and then one on the chosen backend
        x = rng.integers(5, size=shape) if name == "Embedding" else rng.normal(size=shape)
        output = reference(torch.tensor(x))
        y = rng.normal(size=output.shape)
        loss = ((output - torch.tensor(y)) ** 2).mean()
        reference.zero_grad()
        loss.backward()
        assert step(x, y) == pytest.approx(loss.item(), rel=1e-9)
        gradients = {key: parameter.grad for key, parameter in model.named_parameters()}
        for key, parameter in reference.named_parameters():
            is_transposed = key in ("0.weight", "linear.weight") and name != "Embedding"
            actual = gradients[key].T if is_transposed else gradients[key]
            assert_allclose(actual, parameter.grad, rtol=1e-7, atol=1e-9, err_msg=key)
            parameter.data -= 0.01 * parameter.grad
    assert backend_description in repr(step)
    state, expected_state = model.state_dict(), reference.state_dict()
    assert list(state) == list(expected_state)
    for key, expected in expected_state.items():
        assert_allclose(state[key], expected.numpy(), atol=1e-9, err_msg=key, strict=True)
    assert_allclose(model.predict(x), reference.eval()(torch.tensor(x)).detach(), atol=1e-9)
    nn.save(model, path)
    reference.load_state_dict(importlib.import_module("safetensors.torch").load_file(path))
    if isinstance(model, nn.Sequential):
        assert_equal(nn.load(path).predict(x), model.predict(x))


@pytest.mark.parametrize(
    "name",
    [
        *("Embedding", "Flatten", "LayerNorm", "BatchNorm1d", "BatchNorm2d"),
        *("Conv2d", "MaxPool2d", "AvgPool2d", "RNNCell", "LSTMCell"),
    ],
)
def test_layer_matches_pytorch(torch, name, backend, tmp_path):
    is_native = backend == "native"

    @settings(max_examples=2 if is_native else 8, phases=[Phase.generate])
    @given(st.data())
    def check_random_case(data):
        description = "runs natively" if is_native else "runs in NumPy"
        case = draw_case(data.draw, name)
        assert_matches_pytorch(torch, name, case, description, tmp_path / "m.safetensors")

    check_random_case()


def test_max_pooling_sends_gradient_of_ties_to_first_maximum(torch):
    x = np.random.default_rng(0).integers(2, size=(2, 2, 5, 5)).astype(float)
    tensor, reference = tg.Tensor(x, requires_grad=True), torch.tensor(x, requires_grad=True)
    nn.MaxPool2d(3, 1, 1)(tensor).sum().backward()
    torch.nn.MaxPool2d(3, 1, 1)(reference).sum().backward()
    assert_equal(tensor.grad, reference.grad.numpy())


@pytest.mark.parametrize("max_norm", [0.1, 100])
def test_clip_grad_norm_matches_pytorch(torch, max_norm):
    arrays = [np.array([[1.0, -2.0], [3.0, 0.5]]), np.array(4.0)]
    tensors = [tg.Tensor(array, requires_grad=True) for array in arrays]
    references = [torch.tensor(array, requires_grad=True) for array in arrays]
    for a, b in (tensors, references):
        (a * a * b).sum().backward()
    expected_norm = torch.nn.utils.clip_grad_norm_(references, max_norm).item()
    assert nn.clip_grad_norm(tensors, max_norm) == pytest.approx(expected_norm)
    for tensor, reference in zip(tensors, references, strict=True):
        assert_allclose(tensor.grad, reference.grad)
