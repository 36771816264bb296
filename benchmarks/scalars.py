"""The cost of one scalar op, forward and backward, on an expression that both libraries can run."""

OPS_PER_EXPRESSION = 100


def make_runner(make_scalar):
    def run_ops(op_count):
        for _ in range(max(op_count // OPS_PER_EXPRESSION, 1)):
            a, b = make_scalar(0.5), make_scalar(-0.3)
            y = a
            for _ in range(OPS_PER_EXPRESSION // 5):
                y = (y * a + b * 0.1).relu() + a
            y.backward()
        return float(a.grad)

    return run_ops


def make_tinygrad_es_runner():
    from tinygrad_es import Tensor

    return make_runner(lambda value: Tensor(value, requires_grad=True))


def make_micrograd_runner():
    from micrograd.engine import Value

    return make_runner(Value)


SCALAR_RUNNERS = {"tinygrad-es": make_tinygrad_es_runner, "micrograd": make_micrograd_runner}
