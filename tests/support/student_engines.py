"""Students' autograd engines as source code, and bugs to plant in them as (old, new, id)."""

SCALAR_ENGINE = """
import math

class Value:
    def __init__(self, data, parents=()):
        self.data, self.grad, self.parents = data, 0.0, parents
        self.back = lambda: None

    def __add__(self, other):
        out = Value(self.data + other.data, (self, other))
        def back():
            self.grad += out.grad  # of a sum
            other.grad += out.grad  # likewise
        out.back = back
        return out  # the sum

    def __mul__(self, other):
        out = Value(self.data * other.data, (self, other))
        def back():
            self.grad += other.data * out.grad
            other.grad += self.data * out.grad
        out.back = back
        return out

    def tanh(self):
        out = Value(math.tanh(self.data), (self,))
        def back():
            self.grad += (1 - out.data**2) * out.grad
        out.back = back
        return out

    def relu(self):
        out = Value(max(self.data, 0), (self,))
        def back():
            self.grad += (self.data > 0) * out.grad
        out.back = back
        return out

    def backward(self):
        order = []
        def visit(node):
            if node not in order:
                for parent in node.parents:
                    visit(parent)
                order.append(node)
        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            node.back()
"""
PARENTS_FIRST = """for parent in node.parents:
                    visit(parent)
                order.append(node)"""
NODE_FIRST = """order.insert(0, node)
                for parent in node.parents:
                    visit(parent)"""


ARRAY_ENGINE = """
import numpy as np

def unbroadcast(g, shape):
    while g.ndim > len(shape):
        g = g.sum(axis=0)
    for axis, length in enumerate(shape):
        if length == 1:
            g = g.sum(axis=axis, keepdims=True)
    return g

def expand(g, axis, keepdims):
    return g if keepdims or axis is None else np.expand_dims(g, axis)

def wrap(x):
    return x if isinstance(x, Value) else Value(x)

class Value:
    def __init__(self, data, children=()):
        self.data = np.array(data, dtype=float)
        self.grad = np.zeros_like(self.data)
        self.children, self.back = children, lambda: None

    def __add__(self, other):
        other = wrap(other)
        out = Value(self.data + other.data, (self, other))
        def back():
            self.grad += unbroadcast(out.grad, self.data.shape)
            other.grad += unbroadcast(out.grad, other.data.shape)
        out.back = back
        return out

    def __mul__(self, other):
        other = wrap(other)
        out = Value(self.data * other.data, (self, other))
        def back():
            self.grad += unbroadcast(other.data * out.grad, self.data.shape)
            other.grad += unbroadcast(self.data * out.grad, other.data.shape)
        out.back = back
        return out

    def __matmul__(self, other):
        assert self.data.ndim == other.data.ndim == 2
        out = Value(self.data @ other.data, (self, other))
        def back():
            self.grad += out.grad @ other.data.T
            other.grad += self.data.T @ out.grad
        out.back = back
        return out

    def apply(self, data, rule):
        out = Value(data, (self,))
        def back():
            self.grad += rule(out.grad, out.data)
        out.back = back
        return out

    def __pow__(self, n):
        assert isinstance(n, (int, float))
        return self.apply(self.data**n, lambda g, y: g * n * self.data ** (n - 1))

    def exp(self):
        return self.apply(np.exp(self.data), lambda g, y: g * y)

    def log(self):
        return self.apply(np.log(self.data), lambda g, y: g / self.data)

    def relu(self):
        return self.apply(np.maximum(self.data, 0), lambda g, y: g * (y > 0))

    def sum(self, axis=None, keepdims=False):
        data = self.data.sum(axis=axis, keepdims=keepdims)
        return self.apply(data, lambda g, y: expand(g, axis, keepdims))

    def mean(self, axis=None, keepdims=False):
        data = self.data.mean(axis=axis, keepdims=keepdims)
        count = self.data.size / data.size
        return self.apply(data, lambda g, y: expand(g, axis, keepdims) / count)

    def max(self, axis=None, keepdims=False):
        mask = self.data == self.data.max(axis=axis, keepdims=True)
        data = self.data.max(axis=axis, keepdims=keepdims)
        return self.apply(data, lambda g, y: mask * expand(g, axis, keepdims))

    def transpose(self, *axes):
        inverse = np.argsort(axes) if axes else None
        return self.apply(self.data.transpose(*axes), lambda g, y: g.transpose(inverse))

    def reshape(self, *shape):
        return self.apply(self.data.reshape(*shape), lambda g, y: g.reshape(self.data.shape))

    def __getitem__(self, index):
        out = Value(self.data[index], (self,))
        def back():
            np.add.at(self.grad, index, out.grad)
        out.back = back
        return out

    def __neg__(self): return self * -1
    def __sub__(self, other): return self + -other
    def __rsub__(self, other): return -self + other
    def __truediv__(self, other): return self * other**-1
    def __rtruediv__(self, other): return self**-1 * other
    __radd__, __rmul__ = __add__, __mul__

    def backward(self):
        order, visited = [], set()
        def visit(node):
            if node not in visited:
                visited.add(node)
                for child in node.children:
                    visit(child)
                order.append(node)
        visit(self)
        self.grad = np.ones_like(self.data)
        for node in reversed(order):
            node.back()
"""
BACKWARD = "def backward(self):\n        order = []"
EQUALITY = "def __eq__(self, other): return self.data == other.data\n    def tanh"

SCALAR_BUGS = [
    ("+=", "=", "overwritten_gradient"),
    ("+= out.grad  # of a sum", "= out.grad", "overwritten_gradient"),
    ("other.grad += self", "other.grad = self", "overwritten_gradient"),
    ("self.grad += (1 -", "self.grad = (1 -", "overwritten_gradient"),
    ("reversed(order)", "order", "wrong_order"),
    ("reversed(order)", "[self]", "wrong_order"),
    ("reversed(order)", "set(order)", "wrong_order"),
    ("node not in order", "True", "wrong_order"),
    (PARENTS_FIRST, NODE_FIRST, "wrong_order"),
    (" * out.grad", "", "missing_upstream"),
    ("+= out.grad", "+= 1", "missing_upstream"),
    ("out.data**2) * out.grad", "out.data**2)", "missing_upstream"),
    ("self.grad = 1.0", "pass", "missing_seed"),
    ("+= other.data", "+= self.data", "wrong_rule"),
    ("1 - out.data**2", "1 - self.data**2", "wrong_rule"),
    ("(self.data > 0)", "(out.data >= 0)", "wrong_rule"),
    ("out.data**2) * out.grad", "out.data**2) + out.grad - 1", "wrong_rule"),
    ("data, 0.0,", "data, 1.0,", "nonzero_start"),
    ("math.tanh", "math.tan", "wrong_value"),
    ("return out  # the sum", "pass", "no_result"),
    ("tanh(self.data), (self,))", "tanh(self.data))", "missing_child"),
    ("* other.data, (self, other)", "* other.data, (self,)", "missing_child"),
    ("+ other.data, (self, other)", "+ other.data, (other,)", "missing_child"),
    ("(self.data > 0) * out.grad", "(self.data > 0) * max(out.grad, 0)", "wrong_rule"),
    ("(self.data > 0) * out.grad", "(self.data > 0) * min(out.grad, 5)", "wrong_rule"),
    (BACKWARD, "def backward(self, order=[]):", "stale_state"),
    ("node.back()", "pass", "no_gradient"),
    ("self.grad = 1.0", "self.grad = -1.0", "wrong_factor"),
    ("def tanh", EQUALITY, "equal_values"),
    (
        "self.grad += out.grad  # of a sum\n            other.grad += out.grad",
        "for x in {self, other}: x.grad += out.grad",
        "repeated_operand",
    ),
]
ARRAY_BUGS = [
    ("g.sum(axis=0)", "g.mean(axis=0)", "wrong_factor"),
    ("g.sum(axis=axis, keepdims=True)", "g.mean(axis=axis, keepdims=True)", "wrong_factor"),
    ("g.sum(axis=0)", "g.sum(axis=-1)", "wrong_axis"),
    ("if length == 1:", "if False:", "crash"),
    ("lambda g, y: expand(g, axis, keepdims))", "lambda g, y: g)", "wrong_axis"),
    ("lambda g, y: expand(g, axis, keepdims))", "lambda g, y: 1)", "missing_upstream"),
    ("sum(axis=axis, keepdims=keepdims)", "sum(axis=axis)", "wrong_value"),
    ("self.data.size / data.size", "self.data.size", "wrong_factor"),
    ("mask * expand", "expand", "missing_derivative"),
    ("out.grad @ other.data.T", "out.grad @ other.data", "transposed"),
    ("other.grad += self.data.T", "other.grad = self.data.T", "overwritten_gradient"),
    ("@ other.data, (self, other)", "@ other.data, (self,)", "missing_child"),
    ("g.transpose(inverse)", "g", "transposed"),
    ("np.argsort(axes)", "axes", "crash"),
    ("g.reshape(self.data.shape)", "g.T.reshape(self.data.shape)", "wrong_rule"),
    (
        "np.add.at(self.grad, index, out.grad)",
        "self.grad[index] += out.grad",
        "overwritten_gradient",
    ),
    (
        "np.add.at(self.grad, index, out.grad)",
        "self.grad[index] = out.grad",
        "overwritten_gradient",
    ),
    ("g / self.data", "-g / self.data", "sign"),
    ("lambda g, y: g * y", "lambda g, y: y", "missing_upstream"),
    ("g * (y > 0)", "np.maximum(g, 0) * (y > 0)", "wrong_rule"),
    ("np.maximum(self.data, 0)", "np.maximum(self.data, 0, out=self.data)", "wrong_value"),
    ("-self + other", "self + -other", "wrong_value"),
    ("other.grad += unbroadcast(self.data", "other.grad -= unbroadcast(self.data", "sign"),
    (
        "(self):\n        order, visited = [], set()",
        "(self, visited=set()):\n        order = []",
        "stale_state",
    ),
]


def load_engine(directory, source, *replacements):
    """Return the class `Value` of `source`, after replacing each (old, new) in it."""
    for old, new in replacements:
        assert old in source
        source = source.replace(old, new)
    path, scope = directory / "mine.py", {}
    path.write_text(source)
    exec(compile(source, str(path), "exec"), scope)
    return scope["Value"]
