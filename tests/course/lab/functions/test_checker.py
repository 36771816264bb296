"""`check_backprop`, on functions as students write them."""

import runpy
from functools import partial

import numpy as np
import pytest
from support import simulated_student
from support.lab_programs import DERIVATIVES, compute_increments

import nn
from nn.backprop import Layer, Problem

sigmoid = simulated_student.ACTIVATION_FUNCTIONS["sigmoid"]


def make_simulated_backprop(mistake):
    def function(x, y, weights, biases, activations, lr):
        layers = tuple(map(Layer, weights, biases, activations, strict=False))
        out = simulated_student.solve_with_rounding(Problem(x, y, layers, lr), 12, mistake)
        return tuple([out[f"{kind}{t + 1}"] for t in range(len(layers))] for kind in ("dw", "db"))

    return function


def make_backprop(*bugs):
    """A loop over sigmoid layers, with any of these bugs."""

    def function(x, y, weights, biases, activations, lr):
        a, h = [x], [x]
        for w, b in zip(weights, biases, strict=True):
            h.append(a[-1] @ w + b)
            a.append(sigmoid(h[-1]))
        error, dw, db = y - a[-1], [], []
        rate = {"gradient": -1, "no lr": 1}.get(next(iter({"gradient", "no lr"} & {*bugs}), ""), lr)
        rate /= len(x) ** (0 if "no mean" in bugs else 2 if "two means" in bugs else 1)
        for t in reversed(range(len(weights))):
            is_plain = "y - a" in bugs and t == len(weights) - 1
            delta = error if is_plain else error * a[t + 1] * (1 - a[t + 1])
            gradient = (
                weights[t] * delta.sum(0) if "w" in bugs else (h if "h" in bugs else a)[t].T @ delta
            )
            dw.insert(0, rate * gradient)
            total = {"no axis": delta, "all": delta.sum(), "other axis": delta.sum(1)}
            total["zeros"] = 0 * delta[0]
            db.insert(0, rate * next((total[bug] for bug in bugs if bug in total), delta.sum(0)))
            error = delta.sum(1, keepdims=True) if "no w" in bugs else delta @ weights[t].T
        return (dw[::-1], db[::-1]) if "reversed" in bugs else (dw, db)

    return function


def get_text(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("mistake", simulated_student.MISTAKE_IDS)
def test_check_backprop_names_mistake_and_layer(mistake):
    result = nn.check_backprop(make_simulated_backprop(mistake))
    assert not result.ok and result.mistakes == [mistake]
    assert result.layer == (1 if mistake in ("updated_weights", "transposed") else 2)


@pytest.mark.parametrize(
    ("bugs", "mistakes"),
    [
        (["no w"], ["missing_weights"]),
        (["w"], ["wrong_input"]),
        (["h"], ["wrong_input"]),
        (["two means"], ["extra_average"]),
        (["zeros"], ["missing_bias"]),
        (["gradient"], ["gradient_for_increment"]),
        (["y - a"], ["missing_derivative"]),
        (["no lr", "two means"], ["extra_average", "missing_lr"]),
        (["gradient", "h"], ["gradient_for_increment", "wrong_input"]),
        (["y - a", "no w"], ["missing_derivative", "missing_weights"]),
        (["zeros", "no lr"], ["missing_bias", "missing_lr"]),
    ],
)
def test_check_backprop_names_single_mistakes_and_pairs(bugs, mistakes):
    result = nn.check_backprop(make_backprop(*bugs), "sigmoid")
    assert not result.ok and sorted(result.mistakes) == mistakes
    assert ("Two mistakes" in get_text(result)) == (len(bugs) == 2)
    assert "bias" not in result.options


@pytest.mark.parametrize(
    ("bug", "expected_text"),
    [
        ("no axis", "not summed over the examples"),
        ("all", "over the neurons as well"),
        ("other axis", "over the neurons"),
        ("reversed", "from last to first"),
    ],
)
def test_check_backprop_explains_wrong_shape(bug, expected_text):
    result = nn.check_backprop(make_backprop(bug), "sigmoid")
    assert (
        not result.ok and expected_text in get_text(result) and "transpose" not in get_text(result)
    )


def backprop_in_columns(x, y, weights, biases, activations, lr):
    """tanh then a sigmoid, with cross-entropy."""
    (w1, w2), (b1, b2), m = weights, biases, x.shape[1]
    a1 = np.tanh(w1 @ x + b1)
    dz2 = sigmoid(w2 @ a1 + b2) - y
    dz1 = w2.T @ dz2 * (1 - a1**2)
    return [dz1 @ x.T / m, dz2 @ a1.T / m], [dz.mean(1, keepdims=True) for dz in (dz1, dz2)]


def update_in_place(x, y, weights, biases, activations, lr):
    a1 = sigmoid(x @ weights[0])
    a2 = sigmoid(a1 @ weights[1])
    d2 = 2 * (y - a2) * a2 * (1 - a2)
    weights[0] += lr * x.T @ (d2 @ weights[1].T * a1 * (1 - a1)) / len(x)
    weights[1] += lr * a1.T @ d2 / len(x)


def backprop_two_layers(x, y, weights, biases, activations, lr):
    return (
        make_backprop()(x, y, weights[:2], biases[:2], activations, lr)
        if len(weights) == 2
        else (weights[:2], biases[:2])
    )


def backprop_without_biases(x, y, weights, biases, activations, lr):
    return make_backprop()(x, y, weights, [0] * len(weights), activations, lr)[0], None


def backprop_softmax_regression(x, y, weights, biases, activations, lr):
    [w], [b] = weights, biases
    e = np.exp(x @ w + b)
    error = (e / e.sum(1, keepdims=True) - y) / len(x)
    return [x.T @ error], [error.sum(0)]


COLUMN_OPTIONS = {"w_layout": "outputs_by_inputs", "examples": "columns", "returns": "gradients"}


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (make_backprop("gradient"), {"returns": "gradients"}),
        (make_backprop("y - a"), {"loss": "bce_sum"}),
        (backprop_two_layers, {"depth": 2}),
        (backprop_without_biases, {"bias": False}),
        (update_in_place, {"depth": 2, "bias": False, "loss": "sse", "returns": "weights"}),
        (
            backprop_in_columns,
            {"activations": "tanh", "depth": 2, "loss": "bce_sum", **COLUMN_OPTIONS},
        ),
        (
            backprop_softmax_regression,
            {"depth": 1, "loss": "cross_entropy", "returns": "gradients"},
        ),
    ],
)
def test_check_backprop_suggests_options_for_other_convention(function, options):
    result = nn.check_backprop(function, "sigmoid")
    assert not result.ok and result.options == options
    assert all(f"{name}=" in get_text(result) for name in options)
    assert "arithmetic" not in get_text(result) and "transpose" not in get_text(result)
    assert nn.check_backprop(function, **{"activations": "sigmoid"} | options).ok


def test_check_backprop_names_mistake_under_declared_convention():
    def backprop_without_mean(x, y, *rest):
        return tuple([g * x.shape[1] for g in each] for each in backprop_in_columns(x, y, *rest))

    result = nn.check_backprop(
        backprop_without_mean, "tanh", depth=2, loss="bce_sum", **COLUMN_OPTIONS
    )
    assert result.mistakes == ["missing_average"] and not result.options


def test_check_backprop_names_mistake_under_inferred_convention():
    def backprop_without_mean(x, y, *rest):
        return tuple([g * x.shape[1] for g in each] for each in backprop_in_columns(x, y, *rest))

    result = nn.check_backprop(backprop_without_mean)
    assert result.mistakes == ["missing_average"] and 'examples="columns"' in get_text(result)


def test_check_backprop_suggests_no_option_that_hides_mistake():
    def omit_bias_increments(*arguments):
        return make_backprop()(*arguments)[0], None

    def backprop_with_tanh_mistake(x, y, weights, biases, activations, lr):
        mistake = "derivative_at_activation" if "tanh" in activations else None
        return make_simulated_backprop(mistake)(x, y, weights, biases, activations, lr)

    assert not nn.check_backprop(omit_bias_increments, "sigmoid").options
    result = nn.check_backprop(backprop_with_tanh_mistake)
    assert result.mistakes == ["derivative_at_activation"] and not result.options


def test_check_backprop_reports_single_example_code():
    def backprop_single_example(x, y, *rest):
        return make_backprop()(x.reshape(1, -1), y.reshape(1, -1), *rest)

    report = get_text(nn.check_backprop(backprop_single_example, "sigmoid"))
    assert "right on every network that has one example" in report and "transpose" not in report
    assert "every weight as it was" in get_text(
        nn.check_backprop(lambda *_: None, returns="weights")
    )


def test_check_backprop_passes_correct_code_and_reports_exceptions(capsys):
    assert nn.check_backprop(
        make_simulated_backprop(None), list(simulated_student.ACTIVATION_FUNCTIONS)
    ).ok
    assert nn.check_backprop(make_simulated_backprop(None), [("tanh", "identity")], depth=3).ok
    assert "ZeroDivisionError" in get_text(nn.check_backprop(lambda *args: 1 / 0))
    assert "must take (x, y" in get_text(nn.check_backprop(lambda x, y: 0))
    assert "devolvió None" in get_text(nn.check_backprop(lambda *args: print("hola"), lang="es"))
    assert capsys.readouterr().out.count("hola") == 12  # and not once for each convention tried
    with pytest.raises(ValueError, match="returns must be one of"):
        nn.check_backprop(make_simulated_backprop(None), returns="deltas")


def distort_hidden_increments(x, y, weights, biases, activations, lr):
    """Right in the last layer, and wrong in no known way before it."""
    dw, db = make_backprop()(x, y, weights, biases, activations, lr)
    return [np.tanh(3 * each) for each in dw[:-1]] + dw[-1:], db


def crash_in_hidden_layer(x, y, weights, *rest):
    return make_backprop()(x, y, weights, *rest) if len(weights) == 1 else weights[len(weights)]


def distort_tanh_increments(x, y, weights, biases, activations, lr):
    dw, db = make_simulated_backprop(None)(x, y, weights, biases, activations, lr)
    return [np.tanh(3 * each) if "tanh" in activations else each for each in dw], db


@pytest.mark.parametrize("function", [distort_hidden_increments, crash_in_hidden_layer])
def test_check_backprop_rejects_depth_one_for_code_with_hidden_layers(function):
    result = nn.check_backprop(function, "sigmoid")
    assert not result.ok and not result.options and "depth" not in get_text(result)
    assert not nn.check_backprop(function, "sigmoid", depth=1).ok


def test_check_backprop_suggests_no_activation_if_code_reads_them():
    result = nn.check_backprop(distort_tanh_increments)
    assert not result.ok and not result.options and "fixed activation" not in get_text(result)


def backprop_fixed_sizes(x, y, weights, biases, activations, lr):
    """For one example on a 2-2-1 network."""
    [[x1, x2]], ((w1, w2), (w3, w4)), ((w5,), (w6,)) = x, *weights
    h1, h2 = sigmoid(np.array([w1 * x1 + w3 * x2, w2 * x1 + w4 * x2]) + biases[0])
    out = sigmoid(w5 * h1 + w6 * h2 + biases[1][0])
    d = lr * (y[0, 0] - out) * out * (1 - out)
    d1, d2 = d * w5 * h1 * (1 - h1), d * w6 * h2 * (1 - h2)
    return [[[d1 * x1, d2 * x1], [d1 * x2, d2 * x2]], [[d * h1], [d * h2]]], [[d1, d2], [d]]


def backprop_online(x, y, weights, biases, activations, lr):
    start = [each.copy() for each in weights + biases]
    for k in range(len(x)):
        dw, db = make_backprop()(x[[k]], y[[k]], weights, biases, activations, lr)
        for array, change in zip(weights + biases, dw + db, strict=True):
            array += change
    changes = [new - old for new, old in zip(weights + biases, start, strict=True)]
    return changes[: len(weights)], changes[len(weights) :]


@pytest.mark.parametrize(
    ("function", "expected_text"),
    [
        (backprop_fixed_sizes, "2-2-1 network"),
        (backprop_online, "after each example"),
        (make_backprop("no lr", "no mean"), "summed over the examples, and with no learning rate"),
    ],
)
def test_check_backprop_passes_and_lists_inferred_conventions(function, expected_text):
    result = nn.check_backprop(function, "sigmoid")
    assert result.ok and expected_text in get_text(result)


def test_check_backprop_quotes_failing_line_of_imported_file(tmp_path):
    (tmp_path / "mine.py").write_text("def step(x):\n    return x @ [1]\n")
    step = runpy.run_path(str(tmp_path / "mine.py"))["step"]
    assert "line 2, in step: return x @ [1]" in get_text(nn.check_backprop(lambda x, *_: step(x)))


@pytest.mark.parametrize(
    ("activations", "options"),
    [
        ([("tanh", "softmax")], {}),
        ([("sigmoid", "softmax")], {"depth": 2, "returns": "gradients"}),
        ([("relu", "relu")], {"depth": 1}),
    ],
)
def test_check_backprop_fails_function_that_returns_zeros(activations, options):
    def return_zeros(x, y, weights, biases, activations, lr):
        return [0 * w for w in weights], [0 * b for b in biases]

    result = nn.check_backprop(return_zeros, activations, **options)
    assert not result.ok and not result.options


@pytest.mark.parametrize(
    ("compute_hidden_delta", "mistakes"),
    [
        (lambda error, h, a, names, t: a * (1 - a), ["missing_upstream"]),
        (lambda error, h, a, names, t: a * 0, ["not_updated"]),
        (lambda error, h, a, names, t: error @ np.ones((7, 7)), []),
        (lambda error, h, a, names, t: {}["h"], []),
    ],
)
def test_check_backprop_never_hides_hidden_delta_behind_depth_one(compute_hidden_delta, mistakes):
    function = partial(compute_increments, compute_hidden_delta=compute_hidden_delta)
    result = nn.check_backprop(function, "sigmoid")
    assert (result.ok, result.options, result.mistakes) == (False, {}, mistakes)
    assert not nn.check_backprop(function, "sigmoid", depth=1).ok


@pytest.mark.parametrize("index", [0, -2])
@pytest.mark.parametrize("activations", [("sigmoid", "tanh", "relu"), ("tanh", "relu")])
def test_check_backprop_fails_one_derivative_for_all_hidden_layers(activations, index):
    def compute_hidden_delta(error, h, a, names, t):
        return error * DERIVATIVES[names[index]](h)

    function = partial(compute_increments, compute_hidden_delta=compute_hidden_delta)
    result = nn.check_backprop(function, activations)
    assert not result.ok and not result.options
    assert "derivative_of_another_layer" in result.mistakes


def test_check_backprop_fails_hidden_activation_at_output():
    def use_first_activation(x, y, weights, biases, activations, lr):
        return compute_increments(x, y, weights, biases, activations[:1] * 2, lr)

    assert not nn.check_backprop(use_first_activation, ["sigmoid", "tanh"], depth=2).ok


def test_check_backprop_detects_mistake_in_first_of_eight_layers():
    def scale_first_layer(*arguments):
        dw, db = compute_increments(*arguments)
        return [1.01 * dw[0], *dw[1:]], db

    assert nn.check_backprop(compute_increments, "sigmoid", depth=8).ok
    assert nn.check_backprop(scale_first_layer, "sigmoid", depth=8).layer == 1


def test_check_backprop_suggests_depth_that_function_requires():
    def require_two_layers(x, y, weights, *rest):
        if len(weights) != 2:
            raise ValueError("only two layers are supported")
        return compute_increments(x, y, weights, *rest)

    assert nn.check_backprop(require_two_layers).options == {"depth": 2}


@pytest.mark.parametrize("fixed_lr", [0.5, 0.7])
def test_check_backprop_fails_hard_coded_learning_rate(fixed_lr):
    assert not nn.check_backprop(lambda *arguments: compute_increments(*arguments[:5], fixed_lr)).ok
