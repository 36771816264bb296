"""`check_update`, on steps of programs as students write them."""

import numpy as np
import pytest
from support import lab_programs as programs
from support.lab_programs import XOR, sigmoid

import nn


def get_text(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(
    ("program", "expected_text"),
    [
        (programs.train_scalars, "outputs × inputs"),
        (programs.train_lists, "after the weights - with an update after each example"),
        (programs.train_class, "no biases - with the sum"),
        (programs.train_script, "4-5-3"),
        (programs.train_dicts, "would not have noticed if a bias was left out"),
        (programs.train_augmented_weights, "inside W, before"),
    ],
)
def test_check_update_passes_and_lists_conventions(program, expected_text):
    result = nn.check_update(*program(None))
    assert result.ok and not result.mistakes and expected_text in get_text(result)


@pytest.mark.parametrize(
    ("program", "bug"), [(p, bug) for p, bugs in programs.BUGS.items() for bug in bugs]
)
def test_check_update_names_each_mistake_alone(program, bug):
    result = nn.check_update(*program(bug), lang="es")
    assert (result.ok, result.mistakes, result.layer is None) == (False, [bug], False)
    assert "Causa probable" in get_text(result)


def run_xor_step(lr=0.5, hidden_factor=1.0, has_derivative=True, bias_sign=1, weights=None):
    """One step on XOR with the mean, which can be changed in several ways."""
    x, y = XOR
    before = w1, b1, w2, b2 = weights or programs.sample_normal((2, 3), 3, (3, 1), 1)
    a1 = sigmoid(x @ w1 + b1)
    a2 = sigmoid(a1 @ w2 + b2)
    d2 = (y - a2) * (a2 * (1 - a2) if has_derivative else 1) / 4
    d1 = d2 @ w2.T * a1 * (1 - a1) * hidden_factor
    changes = [x.T @ d1, bias_sign * d1.sum(0), a1.T @ d2, bias_sign * d2.sum(0)]
    return x, y, before, [p + lr * d for p, d in zip(before, changes, strict=True)], "sigmoid"


def test_check_update_reports_mistake_and_equivalent_convention():
    result = nn.check_update(*run_xor_step(has_derivative=False), lr=0.5)
    assert (result.ok, result.mistakes[0], result.options) == (
        False,
        "missing_derivative",
        {"loss": "bce_sum"},
    )
    assert "cross-entropy" in get_text(result) and "left out" in get_text(result)
    assert nn.check_update(*run_xor_step(has_derivative=False), lr=0.5, **result.options).ok

    frozen = nn.check_update(*run_xor_step(bias_sign=0), lr=0.5)
    assert (frozen.mistakes, frozen.options) == (["missing_bias"], {"update_biases": False})
    w1, _, w2, _ = run_xor_step()[2]
    flipped = nn.check_update(
        *run_xor_step(bias_sign=-1, weights=[w1, np.zeros(3), w2, np.zeros(1)]), lr=0.5
    )
    assert (flipped.ok, flipped.mistakes[0]) == (False, "sign") and "thresholds" in get_text(
        flipped
    )


def test_check_update_infers_only_undeclared_learning_rate():
    assert nn.check_update(*run_xor_step(lr=0.37)).options == {"lr": 0.37}
    assert nn.check_update(*programs.train_lists(None)[:-1]).options == {"lr": 0.5}
    result = nn.check_update(*run_xor_step(lr=1), lr=0.3)
    assert (result.mistakes, result.options) == (["missing_lr"], {})


def test_check_update_locates_unknown_mistake():
    scaled = nn.check_update(*run_xor_step(hidden_factor=0.3), lr=0.5)
    assert (scaled.layer, scaled.mistakes) == (1, ["wrong_factor"]) and "0.3000 times" in get_text(
        scaled
    )
    unexplained = nn.check_update(*run_xor_step(hidden_factor=np.array([1, 1.001, 1])), lr=0.5)
    assert (unexplained.ok, unexplained.layer, unexplained.mistakes, unexplained.options) == (
        False,
        1,
        [],
        {},
    )


def test_check_update_fails_degenerate_steps():
    x, y, before, after, activation = run_xor_step()
    zeros = [0 * p for p in before]
    for arguments, lr in [
        ((x, y, after, after, activation), 0.5),
        (run_xor_step(weights=zeros), 0.5),
        (run_xor_step(weights=[0 * before[0], *before[1:]]), 0.5),
        (run_xor_step(lr=1e-14), 1e-14),
    ]:
        result = nn.check_update(*arguments, lr=lr)
        assert not result.ok and "proves nothing" in get_text(result) and not result.mistakes


def test_check_update_accepts_tensors_and_parameter_pairs():
    model = nn.MLP([2, 3, 1], ["tanh", "sigmoid"], seed=0)
    before = [p.data.copy() for p in model.parameters()]
    nn.half_sse(model(XOR[0]), XOR[1]).backward()
    nn.SGD(model.parameters(), lr=0.3).step()
    pairs = list(zip(before[::2], before[1::2], strict=True))
    assert nn.check_update(*XOR, pairs, model.parameters(), ["tanh", "Sigmoide"], 0.3).ok


@pytest.mark.parametrize(
    ("make_arguments", "expected_text"),
    [
        (lambda x, y, b, a, f: (x, y, b, a[:-1], f), "`before` has 4 arrays and `after` has 3"),
        (lambda x, y, b, a, f: (x, y, b[::-1], a[::-1], f), "each bias after its weights"),
        (lambda x, y, b, a, f: (x, y, b, a, ["tanh"]), "You gave 1 activations"),
        (lambda x, y, b, a, f: (x, y, b, a, sigmoid), "Give its name as text"),
        (lambda x, y, b, a, f: (x, y, b, [a[0] * np.nan, *a[1:]], f), "`after` has a NaN"),
        (lambda x, y, b, a, f: (x, y, b, [*a[:3], a[3] + y], f), "a copy for each example"),
        (lambda x, y, b, a, f: (x, "y", b, a, f), "`y` holds something"),
        (lambda x, y, b, a, f: (x, y, b, a, f, -1), "above 0"),
        (lambda x, y, b, a, f: (x, y, b, a, f, 1, "cross_entropy"), "needs softmax"),
    ],
)
def test_check_update_reports_invalid_arguments_in_each_language(make_arguments, expected_text):
    result = nn.check_update(*make_arguments(*run_xor_step()))
    assert not result.ok and expected_text in get_text(result)
    assert get_text(nn.check_update(*make_arguments(*run_xor_step()), lang="es")) != get_text(
        result
    )


TANH_SIGMOID = ["tanh", "sigmoid"]
XOR_SHAPES = (2, 4), 4, (4, 1), 1


def differentiate_at_output(error, h, a, names, t):
    return error * programs.DERIVATIVES[names[t]](a)


def make_small_parameters(scale=0.01, dtype=float):
    w1, b1, w2, b2 = programs.sample_normal(*XOR_SHAPES)
    return [array.astype(dtype) for array in (scale * w1, 0 * b1, scale * w2, 0 * b2)]


def test_check_update_names_mistake_that_small_weights_nearly_hide():
    x, y, before = XOR[0], np.array([[0], [1], [1], [1]]), make_small_parameters()
    wrong = programs.run_step(x, y, before, TANH_SIGMOID, 0.5, differentiate_at_output)
    result = nn.check_update(x, y, before, wrong, TANH_SIGMOID, 0.5)
    assert (result.ok, result.mistakes) == (False, ["derivative_at_activation"])
    correct = programs.run_step(x, y, before, TANH_SIGMOID, 0.5)
    assert nn.check_update(x, y, before, correct, TANH_SIGMOID, 0.5).ok


@pytest.mark.parametrize(
    ("input_scale", "weight_scale", "dtype"),
    [(1, 0.01, np.float32), (1, 1e-4, float), (1e-4, 1, float)],
)
def test_check_update_is_inconclusive_if_small_numbers_hide_mistake(
    input_scale, weight_scale, dtype
):
    x, y = (input_scale * XOR[0]).astype(dtype), np.array([[0], [1], [1], [1]], dtype)
    before = make_small_parameters(weight_scale, dtype)
    after = programs.run_step(x, y, before, TANH_SIGMOID, 0.5, differentiate_at_output)
    result = nn.check_update(x, y, before, after, TANH_SIGMOID, 0.5)
    assert (result.ok, result.mistakes) == (False, []) and "proves nothing" in get_text(result)


@pytest.mark.parametrize("example_count", [4, 3000])
def test_check_update_is_inconclusive_if_every_relu_is_active(example_count):
    arrays = programs.sample_normal(
        (example_count, 200), (example_count, 2), (200, 60), 60, (60, 2), 2
    )
    x, y, w1, b1, w2, b2 = arrays
    before, names = [abs(w1) / 200, abs(b1), w2 / 10, b2], ["relu", "sigmoid"]
    after = programs.run_step(abs(x), y, before, names, 0.5, lambda error, *_: error)
    result = nn.check_update(abs(x), y, before, after, names, 0.5)
    assert not result.ok and "proves nothing" in get_text(result)


def test_check_update_lists_cases_that_step_does_not_test():
    result = nn.check_update([2], [1], [[[0.25]]], [[[0.35]]], "identity", lr=0.1)
    assert result.ok and get_text(result).count("Not tested") == 2
    assert "Not tested" not in get_text(nn.check_update(*run_xor_step(), lr=0.5))


@pytest.mark.parametrize(
    ("name", "kink_derivative"), [("relu", 1), ("relu", 0.5), ("relu", 0.3), ("leaky_relu", 1)]
)
def test_check_update_accepts_any_derivative_at_kink(name, kink_derivative):
    def compute_hidden_delta(error, h, a, names, t):
        return error * np.where(h == 0, kink_derivative, programs.DERIVATIVES[name](h))

    before, names = make_small_parameters(1), [name, "sigmoid"]
    after = programs.run_step(*XOR, before, names, 0.5, compute_hidden_delta)
    result = nn.check_update(*XOR, before, after, names, 0.5)
    assert result.ok and f"f′(0) = {kink_derivative}" in get_text(result)
    after[3] = before[3]
    assert nn.check_update(*XOR, before, after, names, 0.5).mistakes == ["missing_bias"]


@pytest.mark.parametrize("rounds_before", [False, True])
@pytest.mark.parametrize("decimal_places", [4, 5])
def test_check_update_accepts_rounded_weights(decimal_places, rounds_before):
    def check_rounded_step(compute_hidden_delta):
        before = programs.sample_normal(*XOR_SHAPES)
        after = programs.run_step(*XOR, before, TANH_SIGMOID, 2, compute_hidden_delta)
        after = [array.round(decimal_places) for array in after]
        before = [array.round(decimal_places) if rounds_before else array for array in before]
        return nn.check_update(*XOR, before, after, TANH_SIGMOID, 2)

    result = check_rounded_step(None)
    assert result.ok and f"{decimal_places} decimal places" in get_text(result)
    assert check_rounded_step(differentiate_at_output).mistakes == ["derivative_at_activation"]


def test_check_update_is_inconclusive_if_rounding_hides_step():
    x, y, before, after, activation = run_xor_step(lr=0.01)
    result = nn.check_update(x, y, before, [array.round(4) for array in after], activation, 0.01)
    assert not result.ok and "proves nothing" in get_text(result) and "rounded" in get_text(result)


@pytest.mark.parametrize("sizes", [(2, 4, 1), (2, 2, 2)])
@pytest.mark.parametrize(
    ("arrange_before", "arrange_after"),
    [
        (lambda w1, b1, w2, b2: [w1, w2, b1, b2], None),
        (lambda w1, b1, w2, b2: [b1, w1, b2, w2], None),
        (lambda w1, b1, w2, b2: ([w1, w2], [b1, b2]), None),
        (lambda w1, b1, w2, b2: {"b2": b2, "W2": w2, "W1": w1, "b1": b1}, None),
        (lambda w1, b1, w2, b2: {"w_out": w2, "b_in": b1, "b_out": b2, "w_in": w1}, None),
        (
            lambda w1, b1, w2, b2: {"W1": w1, "b1": b1, "W2": w2, "b2": b2},
            lambda w1, b1, w2, b2: {"W2": w2, "b2": b2, "W1": w1, "b1": b1},
        ),
        (
            lambda w1, b1, w2, b2: [{"W": w1, "b": b1}, {"W": w2, "b": b2}],
            lambda w1, b1, w2, b2: [{"b": b1, "W": w1}, {"b": b2, "W": w2}],
        ),
    ],
)
def test_check_update_accepts_other_array_orders(arrange_before, arrange_after, sizes):
    x, y, *before = programs.sample_normal(
        (3, sizes[0]), (3, sizes[2]), sizes[:2], sizes[1], sizes[1:], sizes[2]
    )

    def check_step(compute_hidden_delta):
        after = programs.run_step(x, y, before, TANH_SIGMOID, 0.5, compute_hidden_delta)
        arranged = arrange_before(*before), (arrange_after or arrange_before)(*after)
        return nn.check_update(x, y, *arranged, TANH_SIGMOID, 0.5)

    assert check_step(None).ok
    assert check_step(differentiate_at_output).mistakes == ["derivative_at_activation"]


def test_check_update_fails_step_that_contradicts_declared_setting():
    result = nn.check_update(*run_xor_step(), lr=0.5, update_biases=False)
    assert (result.ok, result.options) == (False, {"update_biases": True})
    result = nn.check_update(*run_xor_step(lr=1), lr=0.5, loss="bce_sum")
    assert not result.ok


def test_check_update_infers_cross_entropy_at_softmax():
    result = nn.check_update(*programs.train_script(None)[:-1])
    assert result.ok and "cross-entropy with a softmax" in get_text(result)
