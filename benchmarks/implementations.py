"""One training step of an MLP, written in the fastest idiomatic form for each library.

Each `make_…_runner` takes the initial parameters [W1, B1, W2, ...], a batch and a learning rate. It
returns `run_steps(step_count)`, which returns the loss before the last step. Hidden layers are
tanh, the last is linear, the loss is the mean squared error and the optimiser is plain SGD.
If the targets are labels, it is a classifier instead: ReLU, cross-entropy and Adam.
"""

import math
import sys

import numpy as np


def make_runner(run_step):
    def run_steps(step_count):
        for _ in range(step_count):
            loss = run_step()
        return float(loss)

    return run_steps


def compute_mse(params, x, y, tanh):
    for w, b in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = tanh(x @ w + b)
    return ((x @ params[-2] + params[-1] - y) ** 2).mean()


def is_classification(y):
    return y.ndim == 1


def build_training_setup(params, y, lr):
    """Return this library's model, loss function and optimiser."""
    import nn

    has_labels = is_classification(y)
    model = nn.MLP.from_weights(params[::2], params[1::2], "relu" if has_labels else "tanh")
    loss_function, optimizer_class = (nn.cross_entropy, nn.Adam) if has_labels else (nn.mse, nn.SGD)
    return model, loss_function, optimizer_class(model.parameters(), lr)


def make_eager_runner(params, x, y, lr):
    model, loss_function, optimizer = build_training_setup(params, y, lr)

    def run_step():
        optimizer.zero_grad()
        loss = loss_function(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return make_runner(run_step)


def make_train_step_runner(params, x, y, lr):
    import nn

    step = nn.train_step(*build_training_setup(params, y, lr))

    def run_steps(step_count):
        for _ in range(step_count):
            loss = step(x, y)
        return loss

    return run_steps


def make_fit_runner(params, x, y, lr):
    import nn

    model, loss, optimizer = build_training_setup(params, y, lr)

    def run_steps(step_count):
        return nn.fit(model, x, y, loss=loss, optimizer=optimizer, epochs=step_count).loss[-1]

    return run_steps


def disable_native_code(runner_factory):
    def make_numpy_only_runner(*args):
        sys.modules["llvmlite"] = None
        return runner_factory(*args)

    return make_numpy_only_runner


def make_pytorch_runner(params, x, y, lr):
    import torch
    from torch.nn.functional import mse_loss

    params = [torch.tensor(param, requires_grad=True) for param in params]
    x, y = torch.tensor(x), torch.tensor(y)

    def run_step():
        a = x
        for w, b in zip(params[:-2:2], params[1:-2:2], strict=True):
            a = torch.addmm(b, a, w).tanh()
        loss = mse_loss(torch.addmm(params[-1], a, params[-2]), y)
        grads = torch.autograd.grad(loss, params)
        with torch.no_grad():
            for param, grad in zip(params, grads, strict=True):
                param.sub_(grad, alpha=lr)
        return loss.item()

    return make_runner(run_step)


def make_mygrad_runner(params, x, y, lr):
    import mygrad as mg

    mg.turn_memory_guarding_off()
    params = [mg.tensor(param) for param in params]

    def run_step():
        loss = compute_mse(params, x, y, mg.tanh)
        loss.backward()
        for param in params:
            param.data -= lr * param.grad
        return loss.item()

    return make_runner(run_step)


def make_autograd_runner(params, x, y, lr):
    import autograd.numpy as anp
    from autograd import value_and_grad

    compute_loss_and_grads = value_and_grad(
        lambda params: compute_mse(list(params), x, y, anp.tanh)
    )

    def run_step():
        loss, grads = compute_loss_and_grads(params)
        for param, grad in zip(params, grads, strict=True):
            param -= lr * grad
        return loss

    return make_runner(run_step)


def build_jax_step(params, x, y, lr):
    """Return `step(state, x, y) -> (state, loss)`, and its first arguments on the device."""
    import jax

    jax.config.update("jax_enable_x64", x.dtype == np.float64)

    jnp = jax.numpy

    def run_sgd_step(params, x, y):
        loss, grads = jax.value_and_grad(compute_mse)(params, x, y, jnp.tanh)
        return [param - lr * grad for param, grad in zip(params, grads, strict=True)], loss

    def compute_cross_entropy(params, x, y):
        for w, b in zip(params[:-2:2], params[1:-2:2], strict=True):
            x = jax.nn.relu(x @ w + b)
        log_probs = jax.nn.log_softmax(x @ params[-2] + params[-1])
        return -(jax.nn.one_hot(y, log_probs.shape[1], dtype=x.dtype) * log_probs).sum() / len(x)

    def run_adam_step(state, x, y):
        params, first_moments, second_moments, t = state
        loss, grads = jax.value_and_grad(compute_cross_entropy)(params, x, y)
        first_moments = [0.9 * m + 0.1 * g for m, g in zip(first_moments, grads, strict=True)]
        second_moments = [
            0.999 * v + 0.001 * g * g for v, g in zip(second_moments, grads, strict=True)
        ]
        m_correction, v_correction = 1 - 0.9 ** (t + 1), 1 - 0.999 ** (t + 1)
        params = [
            param - lr / m_correction * m / (jnp.sqrt(v / v_correction) + 1e-8)
            for param, m, v in zip(params, first_moments, second_moments, strict=True)
        ]
        return (params, first_moments, second_moments, t + 1), loss

    if not is_classification(y):
        return run_sgd_step, *jax.device_put((params, x, y))
    state = params, *([0 * param for param in params] for _ in range(2)), np.zeros((), x.dtype)
    return run_adam_step, *jax.device_put((state, x, y))


def make_jax_jit_runner(params, x, y, lr):
    import jax

    step, state, x, y = build_jax_step(params, x, y, lr)
    step = jax.jit(step, donate_argnums=0)

    def run_steps(step_count):
        nonlocal state
        for _ in range(step_count):  # blocks only at the end, so that dispatch is asynchronous
            state, loss = step(state, x, y)
        return float(loss)

    return run_steps


def make_jax_scan_runner(params, x, y, lr):
    import jax

    step, state, x, y = build_jax_step(params, x, y, lr)

    def scan_steps(state, x, y, step_count):
        return jax.lax.scan(lambda state, _: step(state, x, y), state, length=step_count)

    scan_steps = jax.jit(scan_steps, static_argnums=3)

    def run_steps(step_count):
        nonlocal state
        state, losses = scan_steps(state, x, y, step_count)
        return float(np.asarray(losses)[-1])

    return run_steps


def make_micrograd_runner(params, x, y, lr):
    from micrograd.engine import Value

    def tanh(value):  # the released micrograd has ReLU only
        out = Value(math.tanh(value.data), (value,), "tanh")

        def accumulate_gradient():
            value.grad += (1 - out.data**2) * out.grad

        out._backward = accumulate_gradient
        return out

    layers = [
        [
            ([Value(weight) for weight in column], Value(bias))
            for column, bias in zip(w.T.tolist(), b.tolist(), strict=True)
        ]
        for w, b in zip(params[::2], params[1::2], strict=True)
    ]
    values = [value for layer in layers for weights, bias in layer for value in (*weights, bias)]
    [inputs], [[target]] = x.tolist(), y.tolist()

    def run_step():
        a = inputs
        for layer in layers:
            h = [
                sum((w_i * a_i for w_i, a_i in zip(weights, a, strict=True)), bias)
                for weights, bias in layer
            ]
            a = h if layer is layers[-1] else [tanh(h_j) for h_j in h]
        loss = (a[0] - target) ** 2
        loss.backward()
        for value in values:
            value.data, value.grad = value.data - lr * value.grad, 0
        return loss.data

    return make_runner(run_step)


def make_numpy_runner(params, x, y, lr):
    weights, biases = params[::2], params[1::2]

    def run_step():
        a = [x]
        for w, b in zip(weights[:-1], biases[:-1], strict=True):
            a.append(np.tanh(a[-1] @ w + b))
        error = a[-1] @ weights[-1] + biases[-1] - y
        delta = error * (2 * lr / error.size)
        for t in reversed(range(len(weights))):
            dw, db = a[t].T @ delta, delta.sum(0)
            if t:
                delta = delta @ weights[t].T * (1 - a[t] * a[t])
            weights[t] -= dw
            biases[t] -= db
        return np.vdot(error, error) / error.size

    return make_runner(run_step)


EAGER_BASELINES = {
    "PyTorch": make_pytorch_runner,
    "MyGrad": make_mygrad_runner,
    "autograd": make_autograd_runner,
}
TINYGRAD_ES_RUNNERS = {
    "eager": make_eager_runner,
    "train_step": make_train_step_runner,
    "fit": make_fit_runner,
    "train_step, no fast": disable_native_code(make_train_step_runner),
    "fit, no fast": disable_native_code(make_fit_runner),
}
JAX_RUNNERS = {"jax.jit": make_jax_jit_runner, "jax.lax.scan": make_jax_scan_runner}
RUNNERS = {
    **TINYGRAD_ES_RUNNERS,
    **EAGER_BASELINES,
    "micrograd": make_micrograd_runner,
    **JAX_RUNNERS,
    "NumPy": make_numpy_runner,
}
