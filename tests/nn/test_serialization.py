"""Saving and loading models and state dicts."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors import safe_open
from safetensors.numpy import save_file

import nn
import tinygrad_es as tg

X = np.random.default_rng(0).normal(size=(4, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.safetensors"


@pytest.mark.parametrize(
    "model",
    [
        nn.MLP([3, 3, 2], ["gelu", "softmax"], bias=[False, True], seed=0, dtype=np.float32),
        nn.Sequential(
            nn.Sequential(nn.Linear(3, 5), nn.LeakyReLU(0.3)),
            nn.Dropout(0.2),
            nn.Linear(5, 1),
            nn.ELU(2),
        ),
    ],
)
def test_save_and_load_round_trip(model, path):
    nn.save(model, path)
    loaded = nn.load(path)
    assert str(loaded) == str(model) and type(loaded) is type(model)
    np.testing.assert_array_equal(loaded(X).data, model.eval()(X).data, strict=True)


def test_load_reads_format_version_1():
    model = nn.load(Path(__file__).parents[1] / "fixtures" / "weights-v1.safetensors")
    assert model([-0.5, 0.5, -0.5]).item() == pytest.approx(
        0.08054241, abs=1e-8
    )  # the book's example


def test_custom_module_loads_through_state_dict(path):
    class Linear(nn.Module):
        def __init__(self, output_count):
            self.first, self.inner = nn.Linear(3, 3), nn.Linear(3, output_count)

    saved_model, matching_model, mismatched_model = Linear(2), Linear(2), Linear(4)
    nn.save(saved_model, path)
    with pytest.raises(ValueError, match="load_state_dict"):
        nn.load(path)
    matching_model.load_state_dict(nn.read_state_dict(path))
    assert_allclose(matching_model.inner(X).data, saved_model.inner(X).data)
    initial_state = mismatched_model.state_dict()
    with pytest.raises(ValueError, match=r"inner.weight has shape \(2, 3\).*\(4, 3\)"):
        mismatched_model.load_state_dict(nn.read_state_dict(path))
    assert_equal(mismatched_model.state_dict(), initial_state)


def make_shared_layer_model():
    layer = nn.Linear(3, 3)
    return nn.Sequential(layer, nn.Tanh(), layer)


def test_shared_layer_has_both_keys_with_equal_values():
    state = make_shared_layer_model().state_dict()
    assert list(state) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    make_shared_layer_model().load_state_dict(state)
    with pytest.raises(ValueError, match=r"between 0\.bias and 2\.bias"):
        make_shared_layer_model().load_state_dict(state | {"2.bias": np.ones(3)})


def test_format_version_1_loads_shared_layer_from_one_key():
    model, path = (
        make_shared_layer_model(),
        Path(__file__).parents[1] / "fixtures" / "shared-v1.safetensors",
    )
    model.load_state_dict(nn.read_state_dict(path))
    assert_equal(model[2].weight.data, np.arange(9).reshape(3, 3))


def test_save_rejects_model_that_load_cannot_rebuild(path):
    with pytest.raises(ValueError, match=r"not saved.*incompatible"):
        nn.save(nn.Sequential(nn.Linear(3, 4), nn.Linear(5, 1)), path)
    assert not path.exists()
    model = nn.MLP([3, 2])
    model[0].bias = tg.Tensor([[1, 2]], requires_grad=True)
    nn.save(model, path)
    assert_equal(nn.load(path)(X).data, model(X).data)


def test_bfloat16_error_names_dtype(path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(2))
    with pytest.raises(ValueError, match=r"w as bfloat16.*float32"):
        nn.read_state_dict(path)


def test_failed_save_preserves_existing_file(path, monkeypatch):
    def write_partially_and_fail(self, content):
        with self.open("wb") as file:
            file.write(content[:9])
        raise OSError(28, "No space left")

    path.write_bytes(b"old")
    monkeypatch.setattr(Path, "write_bytes", write_partially_and_fail)
    with pytest.raises(OSError, match="No space"):
        nn.save(nn.MLP([3, 2]), path)
    assert path.read_bytes() == b"old" and os.listdir(path.parent) == [path.name]


def test_load_rejects_truncated_foreign_mismatched_and_newer_files(path):
    model = nn.MLP([3, 4, 2])
    nn.save(model, path)
    with safe_open(path, "numpy") as file:
        metadata, state = file.metadata(), model.state_dict()
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ValueError, match="truncated"):
        nn.load(path)
    for tensors, changes, message in [
        (state, {"library": "other"}, "no architecture"),
        (state, {"format_version": "3"}, "upgrade"),
        (state, {"architecture": json.dumps({"type": "eval"})}, "do not match"),
        (state | {"2.weight": np.ones((2, 5))}, {}, "incompatible"),
        (state | {"extra": np.ones(1)}, {}, "unexpected keys"),
    ]:
        save_file(tensors, path, metadata | changes)
        with pytest.raises(ValueError, match=message):
            nn.load(path)


def test_file_has_lowest_format_version_that_holds_it(path):
    def read_version():
        with safe_open(path, "numpy") as file:
            return file.metadata()["format_version"]

    nn.save(model := nn.MLP([3, 2]), path)
    assert read_version() == "1"
    nn.save(nn.Sequential(model, nn.Flatten()), path)
    assert read_version() == "2"
    nn.save_checkpoint(path, model, nn.Adam(model.parameters()))
    assert read_version() == "2"
    model.classes = np.array([3, 7])
    nn.save(model, path)
    assert read_version() == "2"
    assert_equal(nn.load(path).classes, model.classes, strict=True)
