"""Small networks in the shapes that students write them. Each takes the name of a bug to plant.

They give the arguments of `check_update`, and share no code with it.
"""

import copy
import math

import numpy as np

XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def sample_normal(*shapes):
    rng = np.random.default_rng(len(shapes))
    return [rng.normal(size=shape) for shape in shapes]


def train_scalars(bug):
    """A 2-2-1 network with a name for each weight."""
    x1, x2, y, lr = 0.35, 0.9, 0.5, 0.8
    w1, w2, w3, w4, w5, w6, b1, b2, b3 = 0.1, 0.8, 0.4, 0.6, 0.3, 0.9, 0.2, -0.3, 0.1
    before = [[[w1, w2], [w3, w4]], [b1, b2], [w5, w6], b3]
    h1, h2 = sigmoid(w1 * x1 + w2 * x2 + b1), sigmoid(w3 * x1 + w4 * x2 + b2)
    out = sigmoid(w5 * h1 + w6 * h2 + b3)
    d = ((y - out) ** 2 if bug == "loss_for_residual" else y - out) * out * (1 - out)
    v5, v6 = w5 + lr * d * h1, w6 + lr * d * h2
    u5, u6 = (v5, v6) if bug == "updated_weights" else (w5, w6)
    s1, s2 = (out, out) if bug == "derivative_of_another_layer" else (h1, h2)
    d1, d2 = d * u5 * s1 * (1 - s1), d * u6 * s2 * (1 - s2)
    first = [[w1 + lr * d1 * x1, w2 + lr * d1 * x2], [w3 + lr * d2 * x1, w4 + lr * d2 * x2]]
    after = [first, [b1 + lr * d1, b2 + lr * d2], [v5, v6], b3 + lr * d]
    return [x1, x2], y, before, after, "sigmoid", lr


def train_lists(bug):
    """Plain loops, an update after each example, and each neuron's bias as its last weight."""
    net = [layer.tolist() for layer in sample_normal((3, 3), (2, 4))]
    before, xs, ys = (
        copy.deepcopy(net),
        [[0.5, -1.0], [1.5, 0.2], [-0.3, 0.8]],
        [[1, 0], [0, 1], [1, 0]],
    )
    for x, y in zip(xs, ys, strict=True):
        outputs = [x]
        for layer in net:
            sums = (n[-1] + sum(w * a for w, a in zip(n, outputs[-1], strict=False)) for n in layer)
            outputs.append([1 / (1 + math.exp(-z)) for z in sums])
        last = [(t - a) * a * (1 - a) for t, a in zip(y, outputs[2], strict=True)]
        hidden = []
        for j, a in enumerate(outputs[1]):
            error = 0
            for neuron, d in zip(net[1], last, strict=True):
                error = neuron[j] * d + (0 if bug == "missing_path" else error)
            hidden.append(error * a * (1 - a))
        for layer, deltas, inputs in zip(net, (hidden, last), outputs, strict=False):
            for neuron, d in zip(layer, deltas, strict=True):
                for i, a in enumerate(inputs if bug == "missing_bias" else [*inputs, 1]):
                    neuron[i] += 0.5 * d * a
    return xs, ys, before, net, ["sigmoid", "sigmoid"], 0.5


class Network:
    def __init__(self):
        self.W1, self.W2 = sample_normal((2, 4), (4, 1))

    def train(self, x, y, bug):
        z1 = x @ self.W1
        a1 = sigmoid(z1)
        a2 = sigmoid(a1 @ self.W2)
        d2 = (y - a2) * a2 * (1 - a2)
        s = z1 if bug == "derivative_of_input" else a1
        backward_weights = a1.T @ d2 if bug == "increments_for_weights" else self.W2
        d1 = (y - a2 if bug == "error_for_delta" else d2) @ backward_weights.T * s * (1 - s)
        self.W2 += a1.T @ d2
        self.W1 += x.T @ d1


def train_class(bug):
    """No biases, no rate, and the sum over the examples."""
    net = Network()
    before = [net.W1.copy(), net.W2.copy()]
    net.train(*XOR, bug)
    return *XOR, before, [net.W1, net.W2], "sigmoid"


def train_script(bug):
    """ReLU and softmax in float32, with class labels."""
    x, *before = (
        a.astype("float32") for a in sample_normal((6, 4), (4, 5), (1, 5), (5, 3), (1, 3))
    )
    (w1, b1, w2, b2), labels = before, np.array([0, 2, 1, 1, 0, 2])
    hidden = np.maximum(0, x @ w1 + b1)
    e = np.exp(hidden @ w2 + b2)
    d2 = e / e.sum(0 if bug == "softmax_axis" else 1, keepdims=True)
    d2[range(6), labels] -= 1
    d2 /= 6
    d1 = d2 @ w2.T * (1 if bug == "missing_derivative" else hidden > 0)
    total = {"bias_summed": np.sum, "one_example": lambda d: d[0]}.get(bug, lambda d: d.sum(0))
    grads = [x.T @ d1, total(d1), hidden.T @ d2, total(d2)]
    after = [p - 0.1 * g for p, g in zip(before, grads, strict=True)]
    return x, labels, before, after, ["relu", "softmax"], 0.1, "cross_entropy"


def train_dicts(bug):
    """An example in each column, and biases that start at 0."""
    x, w1, w2 = sample_normal((2, 5), (4, 2), (1, 4))
    y, p = (
        np.array([[1.0, 0, 0, 1, 1]]),
        {"W1": w1, "b1": np.zeros((4, 1)), "W2": w2, "b2": np.zeros((1, 1))},
    )
    a1 = np.tanh(p["W1"] @ x + p["b1"])
    dz2 = sigmoid(p["W2"] @ a1 + p["b2"]) - y
    dz1 = p["W2"].T @ dz2 * (a1 * (1 - a1) if bug == "wrong_derivative" else 1 - a1**2)
    grads = {"W1": dz1 @ x.T / 5, "W2": dz2 @ a1.T / 5}
    grads |= {"b1": dz1.mean(1, keepdims=True), "b2": dz2.mean(1, keepdims=True)}
    after = {k: p[k] + (1.2 if bug == "sign" else -1.2) * grads[k] for k in p}
    return x, y, p, after, ["tanh", "sigmoid"], 1.2, "bce_sum"


def train_augmented_weights(bug):
    """Three layers of square shape, with a column of ones in front of each one's input."""
    x, y, *ws = sample_normal((4, 3), (4, 3), (4, 3), (4, 3), (4, 3))
    a, after = [np.c_[np.ones(4), x]], []
    for w in ws[:-1]:
        a.append(np.c_[np.ones(4), np.tanh(a[-1] @ w)])
    d = 2 * (a[-1] @ ws[-1] - y) / y.size
    for w, inputs in zip(ws[::-1], a[::-1], strict=True):
        after.insert(0, w - 0.05 * inputs.T @ d)
        backward_weights = w[:-1] if bug == "bias_row" else w[1:]
        d = (
            d
            @ (backward_weights if bug == "transposed" else backward_weights.T)
            * (1 - inputs[:, 1:] ** 2)
        )
    return x, y, ws, after, ["tanh", "tanh", "identity"], 0.05, "mse"


BUGS = {
    train_scalars: ["updated_weights", "derivative_of_another_layer", "loss_for_residual"],
    train_lists: ["missing_path", "missing_bias"],
    train_class: ["derivative_of_input", "increments_for_weights", "error_for_delta"],
    train_script: ["softmax_axis", "missing_derivative", "bias_summed", "one_example"],
    train_dicts: ["wrong_derivative", "sign"],
    train_augmented_weights: ["bias_row", "transposed"],
}


FUNCTIONS = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda h: np.maximum(h, 0),
    "leaky_relu": lambda h: np.maximum(h, h / 100),
    "identity": lambda h: h,
}
DERIVATIVES = {
    "sigmoid": lambda h: sigmoid(h) * (1 - sigmoid(h)),
    "tanh": lambda h: 1 - np.tanh(h) ** 2,
    "relu": lambda h: h > 0,
    "leaky_relu": lambda h: np.where(h > 0, 1, 0.01),
    "identity": np.ones_like,
}


def compute_increments(x, y, weights, biases, activations, lr, compute_hidden_delta=None):
    """Return ΔW and ΔB. `compute_hidden_delta(error, h, a, names, t)` replaces error · f′(h)."""
    a, h = [x], []
    for w, b, name in zip(weights, biases, activations, strict=True):
        h.append(a[-1] @ w + b)
        a.append(FUNCTIONS[name](h[-1]))
    error, dw, db = y - a[-1], [], []
    for t in reversed(range(len(weights))):
        delta = error * DERIVATIVES[activations[t]](h[t])
        if compute_hidden_delta and t < len(weights) - 1:
            delta = compute_hidden_delta(error, h[t], a[t + 1], activations, t)
        dw.insert(0, lr / len(x) * a[t].T @ delta)
        db.insert(0, lr / len(x) * delta.sum(0))
        error = delta @ weights[t].T
    return dw, db


def run_step(x, y, before, activations, lr, compute_hidden_delta=None):
    """Return the parameters after one step from `before`, which is [W1, b1, W2, b2, ...]."""
    dw, db = compute_increments(
        x, y, before[::2], before[1::2], activations, lr, compute_hidden_delta
    )
    increments = [increment for pair in zip(dw, db, strict=True) for increment in pair]
    return [old + increment for old, increment in zip(before, increments, strict=True)]
