"""Layers as students write them, and bugs to plant in their backward passes."""

import itertools
import linecache
import textwrap
from typing import NamedTuple

import numpy as np

_FILE_NUMBERS = itertools.count()


class LayerCase(NamedTuple):
    source: str
    make_inputs: object  # from `normal(*shape)` and a scale for the number of examples
    bugs: list  # of (right text, wrong text, the id to report, part of the forward line to report)


def load_source(source):
    """Return the variables that `source` defines, with its lines available as a notebook's are."""
    source, filename = textwrap.dedent(source).lstrip("\n"), f"<cell {next(_FILE_NUMBERS)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace = {"np": np, "__name__": "student"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace | {"lines": source.splitlines()}


def make_inputs(name, dtype=np.float64, scale=1, seed=0):
    rng = np.random.default_rng(seed)
    return LAYERS[name].make_inputs(lambda *shape: rng.normal(size=shape).astype(dtype), scale)


def plant_bug(name, right, wrong):
    forward, separator, backward = LAYERS[name].source.partition("def backward")
    assert right in backward, right
    return load_source(forward + separator + backward.replace(right, wrong))


LAYERS = {}

LAYERS["affine"] = LayerCase(
    """
    def forward(x, w, b):
        out = x.reshape(len(x), -1).dot(w) + b
        return out, (x, w, b)

    def backward(dout, cache):
        x, w, b = cache
        dx = dout.dot(w.T).reshape(x.shape)
        dw = x.reshape(len(x), -1).T.dot(dout)
        db = dout.sum(axis=0)
        return dx, dw, db
    """,
    lambda normal, k: (normal(6 * k, 2, 3), normal(6, 6), normal(6)),
    [
        ("w.T", "w", "transposed", "out ="),
        (".T.dot(dout)", ".T.dot(dout).T", "transposed", "out ="),
        ("dout.sum(axis=0)", "dout.mean(axis=0)", "wrong_factor", "out ="),
        ("dout.sum(axis=0)", "0 * b + dout.sum()", "wrong_axis", "out ="),
        ("dout.sum(axis=0)", "dout[0]", "missing_path", "out ="),
        (".T.dot(dout)", ".T.dot(dout) / len(x)", "wrong_factor", "out ="),
    ],
)

LAYERS["two_layers"] = LayerCase(
    """
    def sigmoid(z):
        return 1 / (1 + np.exp(-z))

    def forward(X, parameters):
        Z1 = np.dot(parameters["W1"], X) + parameters["b1"]
        A1 = np.tanh(Z1)
        Z2 = np.dot(parameters["W2"], A1) + parameters["b2"]
        A2 = sigmoid(Z2)
        return A2, (X, Z1, A1, Z2, A2, parameters)

    def backward(dA2, cache):
        X, Z1, A1, Z2, A2, parameters = cache
        dZ2 = dA2 * A2 * (1 - A2)
        dZ1 = np.dot(parameters["W2"].T, dZ2) * (1 - A1**2)
        return {
            "dW1": np.dot(dZ1, X.T),
            "db1": np.sum(dZ1, axis=1, keepdims=True),
            "dW2": np.dot(dZ2, A1.T),
            "db2": np.sum(dZ2, axis=1, keepdims=True),
        }
    """,
    lambda normal, k: (
        normal(2, 3 * k),
        {
            "W1": 0.01 * normal(4, 2),
            "b1": 0 * normal(4, 1),
            "W2": 0.01 * normal(1, 4),
            "b2": 0 * normal(1, 1),
        },
    ),
    [
        ("(1 - A1**2)", "(1 - np.tanh(A1) ** 2)", "derivative_at_activation", "A1 ="),
        ("(1 - A1**2)", "(1 - Z1**2)", "derivative_of_input", "A1 ="),
        (" * (1 - A1**2)", "", "missing_derivative", "A1 ="),
        ("(1 - A1**2)", "A1 * (1 - A1)", "wrong_derivative", "A1 ="),
        ("A2 * (1 - A2)", "sigmoid(A2) * (1 - sigmoid(A2))", "derivative_at_activation", "A2 ="),
        ("A2 * (1 - A2)", "Z2 * (1 - Z2)", "derivative_of_input", "A2 ="),
        ("dA2 * A2", "A2", "missing_upstream", "A2 ="),
    ],
)

LAYERS["relu"] = LayerCase(
    """
    def forward(x):
        return np.maximum(0, x)

    def backward(dout, x):
        return dout * (x > 0)
    """,
    lambda normal, k: (abs(normal(10 * k, 10)),),
    [
        ("dout * (x > 0)", "dout * 1", "missing_derivative", "maximum"),
        ("dout * (x > 0)", "1.0 * (x > 0)", "missing_upstream", "maximum"),
        ("(x > 0)", "(dout > 0)", "wrong_derivative", "maximum"),
        ("(x > 0)", "np.maximum(0, x)", "wrong_derivative", "maximum"),
    ],
)

LAYERS["softmax"] = LayerCase(
    """
    def forward(z):
        e = np.exp(z - z.max(axis=1, keepdims=True))
        p = e / e.sum(axis=1, keepdims=True)
        return p, p

    def backward(g, p):
        return p * (g - (g * p).sum(axis=1, keepdims=True))
    """,
    lambda normal, k: (normal(4 * k, 5),),
    [
        (
            "p * (g - (g * p).sum(axis=1, keepdims=True))",
            "g * p * (1 - p)",
            "diagonal_jacobian",
            "p =",
        ),
        ("axis=1", "axis=0", "wrong_axis", "p ="),
        ("axis=1, keepdims=True", "", "wrong_axis", "p ="),
        ("g - (g", "g + (g", "sign", "p ="),
    ],
)

LAYERS["cross_entropy"] = LayerCase(
    """
    def forward(scores, y):
        shifted = scores - np.max(scores, axis=1, keepdims=True)
        log_total = np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))
        log_p = shifted - log_total
        loss = -np.sum(log_p[np.arange(len(y)), y]) / len(y)
        return loss, (np.exp(log_p), y)

    def backward(dloss, cache):
        p, y = cache
        d = p.copy()
        d[np.arange(len(y)), y] -= 1
        return dloss * d / len(y)
    """,
    lambda normal, k: (normal(6 * k, 4), np.arange(6 * k) % 4),
    [
        (" / len(y)", "", "wrong_factor", "loss ="),
        ("dloss * d", "d", "missing_upstream", "loss ="),
        ("dloss * d", "-dloss * d", "sign", "loss ="),
        ("/ len(y)", "/ p.shape[1]", "wrong_factor", "loss ="),
    ],
)

LAYERS["batch_norm"] = LayerCase(
    """
    def forward(x, gamma, beta, settings):
        mu = x.mean(axis=0)
        xc = x - mu
        var = np.mean(xc**2, axis=0)
        std = np.sqrt(var + settings.get("eps", 1e-5))
        xhat = xc / std
        out = gamma * xhat + beta
        running_mean = settings.get("running_mean", np.zeros(len(mu), dtype=x.dtype))
        settings["running_mean"] = 0.9 * running_mean + 0.1 * mu
        return out, (xc, std, xhat, gamma)

    def backward(dout, cache):
        xc, std, xhat, gamma = cache
        n = len(xc)
        dxhat = dout * gamma
        dstd = -np.sum(dxhat * xc, axis=0) / std**2
        dvar = 0.5 * dstd / std
        dxc = dxhat / std + 2 * xc * dvar / n
        dmu = -dxc.sum(axis=0)
        dx = dxc + dmu / n
        return dx, np.sum(dout * xhat, axis=0), dout.sum(axis=0)
    """,
    lambda normal, k: (5 * normal(4 * k, 5) + 12, normal(5) ** 0, 0 * normal(5), {"mode": "train"}),
    [
        ("dout * gamma", "dout", "missing_derivative", "out ="),
        ("dxc + dmu / n", "dxc", "missing_path", "mu ="),
        (" + 2 * xc * dvar / n", "", "missing_path", "var ="),
        ("dmu / n", "dmu", "wrong_factor", "mu ="),
        ("0.5 * dstd", "dstd", "wrong_factor", "std ="),
        ("dmu = -", "dmu = ", "sign", "xc ="),
        ("/ std**2", "/ std", "wrong_derivative", "xhat ="),
    ],
)

LAYERS["layer_norm"] = LayerCase(
    """
    def forward(x, gamma, beta, eps):
        mu = x.mean(axis=1, keepdims=True)
        std = np.sqrt(x.var(axis=1, keepdims=True) + eps)
        xhat = (x - mu) / std
        return gamma * xhat + beta, (xhat, std, gamma)

    def backward(dout, cache):
        xhat, std, gamma = cache
        d, g = xhat.shape[1], dout * gamma
        total = np.sum(g, axis=1, keepdims=True)
        projection = np.sum(g * xhat, axis=1, keepdims=True)
        dx = (d * g - total - xhat * projection) / (d * std)
        return dx, (dout * xhat).sum(0), dout.sum(0)
    """,
    lambda normal, k: (normal(4 * k, 5), normal(5), normal(5), 1e-5),
    [
        (", axis=1, keepdims=True", "", "wrong_axis", "mu ="),
        ("axis=1", "axis=0", "wrong_axis", "mu ="),
        (" - xhat * projection", "", "missing_path", "std ="),
        ("(d * std)", "std", "wrong_factor", "gamma * xhat"),
    ],
)

LAYERS["dropout"] = LayerCase(
    """
    def forward(x, settings):
        mask = np.random.rand(*x.shape) < settings["p"]
        kept = x * mask
        return kept / settings["p"], (settings, mask)

    def backward(dout, cache):
        settings, mask = cache
        return dout * mask / settings["p"]
    """,
    lambda normal, k: (normal(10 * k, 10), {"p": 0.7}),
    [
        (' / settings["p"]', "", "missing_derivative", "return kept"),
        (" * mask", "", "missing_derivative", "kept ="),
    ],
)

LAYERS["embedding"] = LayerCase(
    """
    def forward(words, table):
        return table[words], (words, table)

    def backward(dout, cache):
        words, table = cache
        dtable = np.zeros_like(table)
        np.add.at(dtable, words, dout)
        return dtable
    """,
    lambda normal, k: (np.arange(12 * k).reshape(-1, 3) % 5, normal(6, 4)),
    [
        (
            "np.add.at(dtable, words, dout)",
            "dtable[words] += dout",
            "overwritten_gradient",
            "table[",
        ),
        ("words, dout)", "words, 1)", "missing_upstream", "table["),
    ],
)

LAYERS["convolution"] = LayerCase(
    """
    def forward(x, w, b, settings):
        stride, pad = settings["stride"], settings["pad"]
        padded = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)), mode="constant")
        size = w.shape[2]
        count = 1 + (padded.shape[2] - size) // stride
        out = np.zeros((len(x), len(w), count, count))
        for n in range(len(x)):
            for f in range(len(w)):
                for i in range(count):
                    for j in range(count):
                        top, left = i * stride, j * stride
                        window = padded[n, :, top : top + size, left : left + size]
                        out[n, f, i, j] = np.sum(window * w[f]) + b[f]
        return out, (padded, w, b, stride, pad)

    def backward(dout, cache):
        padded, w, b, stride, pad = cache
        dpadded, dw, db, size = 0 * padded, 0 * w, 0 * b, w.shape[2]
        for n, f, i, j in np.ndindex(dout.shape):
            top, left = i * stride, j * stride
            window = np.s_[n, :, top : top + size, left : left + size]
            dpadded[window] += w[f] * dout[n, f, i, j]
            dw[f] += padded[window] * dout[n, f, i, j]
            db[f] += dout[n, f, i, j]
        return dpadded[:, :, pad:-pad, pad:-pad], dw, db
    """,
    lambda normal, k: (
        normal(4 * k, 3, 5, 5),
        normal(2, 3, 3, 3),
        normal(2),
        {"stride": 2, "pad": 1},
    ),
    [
        ("i * stride, j * stride", "i, j", "ignored_stride", "window ="),
        ("dpadded[window] +=", "dpadded[window] =", "overwritten_gradient", "window ="),
        ("dw[f] +=", "dw[f] =", "overwritten_gradient", "out[n"),
        ("db[f] +=", "db[f] =", "overwritten_gradient", "out[n"),
        ("w[f] * dout[n, f, i, j]", "w[f]", "missing_upstream", "out[n"),
    ],
)

LAYERS["max_pooling"] = LayerCase(
    """
    def forward(A_prev, hparameters):
        f, stride = hparameters["f"], hparameters["stride"]
        m, size, _, channels = A_prev.shape
        count = int(1 + (size - f) / stride)
        A = np.zeros((m, count, count, channels))
        for i, h, w, c in np.ndindex(A.shape):
            part = A_prev[i, h * stride : h * stride + f, w * stride : w * stride + f, c]
            A[i, h, w, c] = float(np.max(part))
        return A, (A_prev, f, stride)

    def backward(dA, cache):
        A_prev, f, stride = cache
        dA_prev = np.zeros(A_prev.shape)
        for i in range(len(dA)):
            for h, w, c in np.ndindex(dA.shape[1:]):
                window = np.s_[i, h * stride : h * stride + f, w * stride : w * stride + f, c]
                mask = A_prev[window] == np.max(A_prev[window])
                dA_prev[window] += mask * dA[i, h, w, c]
        return dA_prev
    """,
    lambda normal, k: (normal(5 * k, 5, 3, 2)[:, :3], {"f": 2, "stride": 1}),
    [
        ("+= mask", "= mask", "overwritten_gradient", "part ="),
        (
            "dA_prev[window] += mask * dA",
            "dA_prev[window][mask] = dA",
            "overwritten_gradient",
            "part =",
        ),
        ("    return dA_prev", "        return dA_prev", "missing_path", "A[i"),
        ("mask * dA", "dA", "missing_derivative", "A[i"),
        ("mask * dA[i, h, w, c]", "dA[i, h, w, c] / f**2", "wrong_derivative", "A[i"),
    ],
)

LAYERS["recurrent"] = LayerCase(
    """
    def forward(x, h0, Wx, Wh, b):
        h = np.zeros((len(x), x.shape[1], len(Wh)))
        previous = h0
        for t in range(x.shape[1]):
            previous = np.tanh(x[:, t] @ Wx + previous @ Wh + b)
            h[:, t] = previous
        return h, (x, h0, Wx, Wh, h)

    def backward(dh, cache):
        x, h0, Wx, Wh, h = cache
        dx, dWx, dWh, db = np.zeros_like(x), np.zeros_like(Wx), np.zeros_like(Wh), 0
        carried = 0
        for t in reversed(range(x.shape[1])):
            da = (dh[:, t] + carried) * (1 - h[:, t] ** 2)
            dx[:, t] = da @ Wx.T
            dWx += x[:, t].T @ da
            dWh += (h[:, t - 1] if t else h0).T @ da
            db += da.sum(0)
            carried = da @ Wh.T
        return dx, carried, dWx, dWh, db
    """,
    lambda normal, k: (
        normal(2 * k, 10, 3),
        normal(2 * k, 5),
        normal(3, 5),
        0.5 * normal(5, 5),
        normal(5),
    ),
    [
        (" + carried", "", "missing_path", "previous = np"),
        ("dWh +=", "dWh =", "overwritten_gradient", "previous = np"),
        ("+=", "=", "overwritten_gradient", "previous = np"),
        ("Wh.T", "Wh", "transposed", "previous = np"),
        ("h[:, t] ** 2", "np.tanh(h[:, t]) ** 2", "derivative_at_activation", "previous = np"),
        ("carried = da", "carried = 0.5 * da", "wrong_factor", "previous = np"),
    ],
)

LAYERS["lstm"] = LayerCase(
    """
    def sigmoid(x):
        is_positive = x >= 0
        z = np.zeros_like(x)
        z[is_positive] = np.exp(-x[is_positive])
        z[~is_positive] = np.exp(x[~is_positive])
        top = np.ones_like(x)
        top[~is_positive] = z[~is_positive]
        return top / (1 + z)

    def forward(x, h, W, b):
        size, c, steps, hs = h.shape[1], np.zeros_like(h), [], []
        for t in range(x.shape[1]):
            joined = np.concatenate([x[:, t], h], axis=1)
            a = joined @ W + b
            i = sigmoid(a[:, :size])
            f = sigmoid(a[:, size : 2 * size])
            o = sigmoid(a[:, 2 * size : 3 * size])
            g = np.tanh(a[:, 3 * size :])
            old_c = c
            c = f * old_c + i * g
            h = o * np.tanh(c)
            steps.append((joined, i, f, o, g, old_c, c))
            hs.append(h)
        return np.array(hs).transpose(1, 0, 2), (steps, W, x.shape)

    def backward(dhs, cache):
        steps, W, shape = cache
        dx, dW, db, dh, dc = np.zeros(shape), 0, 0, 0, 0
        for t, (joined, i, f, o, g, old_c, c) in reversed(list(enumerate(steps))):
            dh = dh + dhs[:, t]
            dc = dc + dh * o * (1 - np.tanh(c) ** 2)
            di, df = dc * g * i * (1 - i), dc * old_c * f * (1 - f)
            da = np.hstack([di, df, dh * np.tanh(c) * o * (1 - o), dc * i * (1 - g**2)])
            dW, db = dW + joined.T @ da, db + da.sum(0)
            dx[:, t], dh = np.hsplit(da @ W.T, [shape[2]])
            dc = dc * f
        return dx, dh, dW, db
    """,
    lambda normal, k: (normal(2 * k, 10, 3), normal(2 * k, 6), 0.5 * normal(9, 24), normal(24)),
    [
        ("f * (1 - f)", "sigmoid(f)", "wrong_derivative", "f ="),
        ("dh = dh + dhs[:, t]", "dh, dc = dhs[:, t], 0", "missing_path", "c ="),
        ("dc = dc * f", "dc = 0", "missing_path", "c ="),
        ("dc = dc * f", "dc = dc", "missing_derivative", "c ="),
        ("np.tanh(c) ** 2", "c**2", "derivative_of_input", "h ="),
        ("(1 - g**2)", "g * (1 - g)", "wrong_derivative", "g ="),
    ],
)

LAYERS["attention"] = LayerCase(
    """
    def forward(q, k, v):
        scores = q @ k.T / np.sqrt(q.shape[1])
        e = np.exp(scores - scores.max(axis=-1, keepdims=True))
        p = e / e.sum(axis=-1, keepdims=True)
        out = p @ v
        return out, (q, k, v, p)

    def backward(dout, cache):
        q, k, v, p = cache
        dp = dout @ v.T
        ds = p * (dp - (dp * p).sum(axis=-1, keepdims=True))
        ds = ds / np.sqrt(q.shape[1])
        return ds @ k, ds.T @ q, p.T @ dout
    """,
    lambda normal, k: (normal(5 * k, 3), normal(5 * k, 3), normal(5 * k, 4)),
    [
        ("ds = ds / np.sqrt(q.shape[1])", "", "missing_derivative", "scores ="),
        ("ds.T @ q", "ds @ q", "transposed", "scores ="),
        ("p.T @ dout", "p @ dout", "transposed", "out ="),
        (
            "p * (dp - (dp * p).sum(axis=-1, keepdims=True))",
            "dp * p * (1 - p)",
            "diagonal_jacobian",
            "p =",
        ),
        ("p * (dp - (dp * p).sum(axis=-1, keepdims=True))", "dp", "missing_derivative", "p ="),
    ],
)
