"""A simulated student, who rounds at every step and may make one known mistake.

It shares no formula with the grader.
"""

from itertools import pairwise

import numpy as np

from nn.backprop import Layer, Problem

ACTIVATION_FUNCTIONS = {
    "identity": lambda h: h,
    "sigmoid": lambda h: 1 / (1 + np.exp(-h)),
    "tanh": np.tanh,
    "relu": lambda h: np.maximum(h, 0),
    "leaky_relu": lambda h: np.maximum(h, h / 100),
    "elu": lambda h: np.where(h > 0, h, np.exp(h) - 1),
    "softplus": lambda h: np.log(1 + np.exp(h)),
}


ACTIVATION_DERIVATIVES = {
    "identity": np.ones_like,
    "sigmoid": lambda h: 1 / (2 + 2 * np.cosh(h)),
    "tanh": lambda h: np.cosh(h) ** -2,
    "relu": lambda h: 1.0 * (h > 0),
    "leaky_relu": lambda h: np.where(h > 0, 1, 0.01),
    "elu": lambda h: np.minimum(np.exp(h), 1),
    "softplus": ACTIVATION_FUNCTIONS["sigmoid"],
}


MISTAKE_IDS = [
    "updated_weights", "missing_derivative", "derivative_at_activation", "value_for_derivative",
    "sign", "transposed", "missing_lr", "missing_bias", "loss_factor", "missing_average",
]  # fmt: skip


def make_random_problem(rng):
    sizes, example_count = rng.integers(1, 4, rng.integers(3, 5)), rng.choice([1, 1, 2, 3])

    def sample_tenths(*shape):
        return rng.integers(-15, 16, shape) / 10

    activations = rng.choice(
        ["sigmoid", "tanh", "relu", "leaky_relu", "elu", "softplus", "identity"], len(sizes) - 1
    )
    layers = [
        Layer(
            sample_tenths(input_size, output_size),
            sample_tenths(output_size) if rng.random() < 0.8 else None,
            str(activation),
        )
        for (input_size, output_size), activation in zip(pairwise(sizes), activations, strict=True)
    ]
    lr, loss = rng.choice([0.1, 0.3, 0.6, 3.0]), rng.choice(["half_sse", "half_sse", "sse", "mse"])
    return Problem(
        sample_tenths(example_count, sizes[0]),
        rng.integers(0, 11, (example_count, sizes[-1])) / 10,
        tuple(layers),
        float(lr),
        str(loss),
    )


def solve_with_rounding(
    problem,
    decimal_places,
    mistake_id=None,
    truncates=False,
    uses_output_derivative=False,
    uses_significant_figures=False,
    extra_keys=(),
):
    """Return every quantity of one update, rounded at each step, optionally with a mistake.

    `uses_output_derivative` computes f′ from the activation, as in a(1 − a). Combined with
    `truncates`, it also multiplies δ by the learning rate before the outer product.
    """

    def round_value(x):
        if uses_significant_figures:
            return np.char.mod(f"%.{decimal_places - 1}e", x).astype(float)
        return (
            np.trunc(np.round(x * 10**decimal_places, 6)) / 10**decimal_places
            if truncates
            else np.round(x, decimal_places)
        )

    (m, n), values, a, depth = problem.y.shape, {}, [problem.x], len(problem.layers)
    for t, layer in enumerate(problem.layers, 1):
        values[f"h{t}"] = round_value(
            a[-1] @ layer.w + (0 if layer.b is None or mistake_id == "missing_bias" else layer.b)
        )
        a.append(
            values.setdefault(
                f"a{t}", round_value(ACTIVATION_FUNCTIONS[layer.activation](values[f"h{t}"]))
            )
        )
    values["residual"] = round_value(problem.y - a[-1])
    loss_factor = correct_loss_factor = {"half_sse": 0.5, "sse": 1, "mse": 1 / n}[problem.loss]
    values["loss"] = round_value(loss_factor * np.sum(values["residual"] ** 2) / m)
    loss_factor = (1 if loss_factor == 0.5 else 0.5) if mistake_id == "loss_factor" else loss_factor
    error = 2 * loss_factor * values["residual"] * (-1 if mistake_id == "sign" else 1)
    rate = (1 if mistake_id == "missing_lr" else problem.lr) / (
        1 if mistake_id == "missing_average" else m
    )
    for t in range(depth, 0, -1):
        layer, h = problem.layers[t - 1], values[f"h{t}"]
        derivative = ACTIVATION_DERIVATIVES[layer.activation](
            a[t] if mistake_id == "derivative_at_activation" else h
        )
        if uses_output_derivative and not mistake_id:
            derivative = {"sigmoid": a[t] * (1 - a[t]), "tanh": 1 - a[t] ** 2}.get(
                layer.activation, derivative
            )
        derivative = {"missing_derivative": 1.0, "value_for_derivative": a[t]}.get(
            mistake_id, derivative
        )
        delta = values[f"delta{t}"] = round_value(error * round_value(derivative))
        values[f"dw{t}"] = round_value(
            a[t - 1].T @ round_value(rate * delta)
            if uses_output_derivative and truncates
            else rate * round_value(a[t - 1].T @ delta)
        )
        updated_weights = values[f"w{t}_new"] = round_value(layer.w + values[f"dw{t}"])
        if layer.b is not None:
            values[f"db{t}"] = round_value(rate * delta.sum(0))
            values[f"b{t}_new"] = round_value(layer.b + values[f"db{t}"])
        w = updated_weights if mistake_id == "updated_weights" else layer.w
        error = round_value(
            delta @ (w if mistake_id == "transposed" and len(w) == w.shape[1] else w.T)
        )
    if "loss_after" in extra_keys:
        x = problem.x
        for t, layer in enumerate(problem.layers, 1):
            b = 0 if layer.b is None or mistake_id == "missing_bias" else values[f"b{t}_new"]
            x = round_value(
                ACTIVATION_FUNCTIONS[layer.activation](round_value(x @ values[f"w{t}_new"] + b))
            )
        values["loss_after"] = round_value(
            correct_loss_factor * np.sum(round_value(problem.y - x) ** 2) / m
        )
    return values


def format_answers(values, decimal_places):
    return {key: np.char.mod(f"%.{decimal_places}f", value) for key, value in values.items()}


OPTION_MISTAKE_IDS = [
    "missing_momentum",
    "extra_average",
    "gradient_for_increment",
    "missing_weights",
    "wrong_input",
]


@np.errstate(all="ignore")
def solve_updates_with_rounding(problem, decimal_places, mistake_id=None, by_gradient=False):
    """Return every quantity of every update, rounded at each step, for any training options.

    If `by_gradient`, increments are computed from the rounded gradient instead of term by term.
    """

    def round_value(x):
        return np.round(x, decimal_places)

    batches = (
        [[row_index] for row_index in range(len(problem.x))]
        if problem.mode == "online"
        else [slice(None)]
    )
    weights = [layer.w for layer in problem.layers]
    biases = [layer.b for layer in problem.layers]
    values = {}
    previous_increments = {}
    for update, batch in enumerate(batches * problem.epochs, 1):
        a, h, y, update_values = [problem.x[batch]], [problem.x[batch]], problem.y[batch], {}
        (m, n), depth = y.shape, len(weights)
        for t, layer in enumerate(problem.layers):
            h.append(round_value(a[-1] @ weights[t] + (0 if biases[t] is None else biases[t])))
            a.append(round_value(ACTIVATION_FUNCTIONS[layer.activation](h[-1])))
            update_values |= {f"h{t + 1}": h[-1], f"a{t + 1}": a[-1]}
        loss_factor = {"half_sse": 0.5, "sse": 1, "mse": 1 / n}[problem.loss]
        update_values["residual"] = round_value(y - a[-1])
        squared_norm = sum(np.sum(w**2) for w in weights)
        update_values["loss"] = round_value(
            loss_factor * np.sum(update_values["residual"] ** 2) / m
        ) + round_value(problem.l2 / (2 * m) * squared_norm)
        error = 2 * loss_factor * update_values["residual"]
        for t in range(depth, 0, -1):
            layer, w = problem.layers[t - 1], weights[t - 1]
            delta = round_value(error * round_value(ACTIVATION_DERIVATIVES[layer.activation](h[t])))
            update_values[f"delta{t}"] = -delta if problem.delta_sign == "plus" else delta
            error = (
                delta.sum(1, keepdims=True)
                if mistake_id == "missing_weights"
                else round_value(delta @ w.T)
            )
            terms = {
                "w": (
                    (h if mistake_id == "wrong_input" else a)[t - 1].T @ delta,
                    -problem.l2 * w,
                    w,
                )
            }
            if layer.has_threshold:
                terms["theta"] = (-delta.sum(0), 0, -biases[t - 1])
            elif layer.b is not None:
                terms["b"] = (delta.sum(0), 0, biases[t - 1])
            rate = -1 if mistake_id == "gradient_for_increment" else problem.lr
            rate /= m if mistake_id == "extra_average" else 1
            for name, (data_term, decay, old_value) in terms.items():
                increment = round_value(rate * data_term / m) + round_value(rate * decay / m)
                if by_gradient:
                    update_values[f"grad_{name}{t}"] = round_value(-(data_term + decay) / m)
                    increment = round_value(-rate * update_values[f"grad_{name}{t}"])
                if mistake_id != "missing_momentum":
                    increment = increment + round_value(
                        problem.momentum * previous_increments.get((name, t), 0)
                    )
                previous_increments[name, t] = update_values[f"d{name}{t}"] = increment
                new_value = update_values[f"{name}{t}_new"] = (
                    old_value + increment if name == "w" or problem.update_biases else old_value
                )
                (weights if name == "w" else biases)[t - 1] = (
                    -new_value if name == "theta" else new_value
                )
        for key, value in update_values.items():
            is_transposed = "w" in key and problem.w_layout == "outputs_by_inputs"
            values[key + (f"@{update}" if update > 1 else "")] = value.T if is_transposed else value
    return values


FORWARD_KEYS = ("h1", "a1", "h2", "a2", "residual", "loss")


# The points of one cell of each step of the default exam, out of 100.
CELL_POINTS = (
    dict.fromkeys(FORWARD_KEYS, 20 / 8)
    | {"delta2": 20, "delta1": 35 / 2}
    | dict.fromkeys(("dw2", "db2", "dw1", "db1"), 15 / 9)
    | dict.fromkeys(("w2_new", "b2_new", "w1_new", "b1_new", "loss_after"), 10 / 10)
)


def make_complete_sheet(problem, decimal_places, mistake_id=None):
    return format_answers(
        solve_with_rounding(problem, decimal_places, mistake_id, extra_keys=["loss_after"]),
        decimal_places,
    )


def make_follow_through_sheet(problem, **overrides):
    """Return a two-layer sheet at three decimal places, whose steps follow from `overrides`.

    Each override is a constant, or a function of the value that the step would otherwise have.
    """
    (hidden_layer, output_layer), values = problem.layers, {}

    def record_step(key, value):
        override = overrides.get(key, lambda correct: correct)
        submitted = (
            override(np.round(value, 3))
            if callable(override)
            else np.full(np.shape(value), override)
        )
        return values.setdefault(key, np.round(submitted, 3))

    h1 = record_step("h1", problem.x @ hidden_layer.w + hidden_layer.b)
    h2 = record_step("h2", record_step("a1", np.tanh(h1)) @ output_layer.w + output_layer.b)
    a1, a2 = values["a1"], record_step("a2", ACTIVATION_FUNCTIONS["sigmoid"](h2))
    record_step("loss", np.sum(record_step("residual", problem.y - a2) ** 2) / 2)
    delta2 = record_step("delta2", values["residual"] * a2 * (1 - a2))
    delta1 = record_step("delta1", delta2 @ output_layer.w.T * (1 - a1**2))
    for t, a, delta, layer in ((2, a1, delta2, output_layer), (1, problem.x, delta1, hidden_layer)):
        record_step(f"w{t}_new", layer.w + record_step(f"dw{t}", problem.lr * a.T @ delta))
        record_step(f"b{t}_new", layer.b + record_step(f"db{t}", problem.lr * delta[0]))
    h2 = (
        np.tanh(problem.x @ values["w1_new"] + values["b1_new"]) @ values["w2_new"]
        + values["b2_new"]
    )
    record_step("loss_after", np.sum((problem.y - ACTIVATION_FUNCTIONS["sigmoid"](h2)) ** 2) / 2)
    return format_answers(values, 3)


def make_single_error_sheet(problem, rng):
    """Return a key, and a sheet with one wrong sign, digit or decimal point in that step."""
    correct_sheet = make_follow_through_sheet(problem)
    cells = [(key, index) for key, value in correct_sheet.items() for index in range(value.size)]
    while True:
        key, index = cells[rng.integers(len(cells))]
        values = np.array(correct_sheet[key], float)
        correct_value = values.flat[index]
        wrong_values = [
            -correct_value,
            correct_value + rng.choice([-1, 1]) * rng.choice([0.02, 0.05, 0.1, 0.3]),
            correct_value * 10,
            correct_value / 10,
        ]
        values.flat[index] = rng.choice(wrong_values, p=[0.35, 0.45, 0.1, 0.1])
        if (
            abs(values.flat[index] - correct_value) > 0.009
        ):  # a smaller difference could be rounding
            return key, make_follow_through_sheet(problem, **{key: lambda _, values=values: values})


def make_zero_sheet(problem):
    """Return a sheet of zeros, with the old weights as the updated ones."""
    sheet = format_answers(
        {
            key: 0 * value
            for key, value in solve_with_rounding(problem, 3, extra_keys=["loss_after"]).items()
        },
        3,
    )
    for t, layer in enumerate(problem.layers, 1):
        sheet |= format_answers({f"w{t}_new": layer.w, f"b{t}_new": layer.b}, 3)
    return sheet


def make_guessed_sheet(problem):
    """Return a sheet whose δ values have the correct sign and a typical, constant magnitude."""
    sheet = make_follow_through_sheet(
        problem,
        delta2=lambda correct: 0.13 * np.sign(correct),
        delta1=lambda correct: 0.13 * np.sign(correct),
    )
    return sheet | format_answers(
        {key: sheet[key].astype(float) for key in ("delta2", "delta1")}, 2
    )
