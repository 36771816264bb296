"""With `compile=True`, whatever the code can reach is guarded whole, or compilation is refused."""

import collections
import contextvars
import dataclasses
import enum
import functools
import io
import itertools
import logging
import math
import random
import sys
import threading
import time
import types

import numpy as np
import pandas as pd
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import nn
import tinygrad_es as tg
from nn.serialization import BUILTIN_TYPES
from nn.training.user_code import _TRUSTED_MODULES

X, Y = np.random.default_rng(0).normal(size=(2, 6, 3))


class PostprocessedLinear(nn.Module):
    """A linear layer whose output is passed through `function(model, output)`."""

    def __init__(self, function):
        self.layer, self.function = nn.Linear(3, 3, seed=0), function

    def forward(self, x):
        return self.function(self, self.layer(x))


def make_step(function, compile=True):
    model = PostprocessedLinear(function)
    return nn.train_step(model, nn.mse, nn.SGD(model.parameters(), 0.01), compile=compile)


def is_compiled(step):
    return "eagerly" not in repr(step)


def run_source(source, compile, step_count=5):
    """Train with the `f` that `source` defines, call its `change`, and train again."""
    namespace = {"__name__": "user_script"} | {
        name: value for name, value in globals().items() if isinstance(value, types.ModuleType)
    }
    exec(source, namespace)
    step = make_step(namespace["f"], compile)
    losses = [step(X, Y) for _ in range(step_count)]
    assert is_compiled(step) == compile
    namespace["change"](step.model)
    losses += [step(X, Y) for _ in range(step_count)]
    assert is_compiled(step) == compile
    return losses


def format_source(setup, expression, change):
    return f"{setup}\ndef f(m, h):\n    return {expression}\ndef change(m):\n    {change}\n"


CHANGES = {
    "module attribute": ("c = types.ModuleType('c'); c.k = 1", "h * c.k", "c.k = 2"),
    "module by getattr": ("c = types.ModuleType('c'); c.k = 1", "h * getattr(c, 'k')", "c.k = 2"),
    "import in the function": (
        "sys.modules['user_config'] = c = types.ModuleType('user_config'); c.k = 1\n"
        "def read():\n    from user_config import k\n    return k",
        "h * read()",
        "c.k = 2",
    ),
    "large array": ("a = np.ones((128, 128))", "h * a[77, 5]", "a[77, 5] = 2"),
    "base of a view": ("a = np.ones(9); v = a[::4]", "h * v", "a[4] = 2"),
    "masked array": ("a = np.ma.array([1.0, 2, 3])", "h * a.filled(0)", "a[1] = np.ma.masked"),
    "object array": ("a = np.empty(1, object); a[0] = [1]", "h * a[0][0]", "a[0][0] = 2"),
    "long list": ("a = [1.0] * 5000", "h * a[4321]", "a[4321] = 2.0"),
    "order of a dict": ("d = dict(a=1, b=2)", "h * [*d.values()][0]", "d['a'] = d.pop('a')"),
    "ordered dict": (
        "d = collections.OrderedDict(a=1, b=2)",
        "h * [*d.values()][0]",
        "d.move_to_end('a')",
    ),
    "new key": ("d = {}", "h * d.get('k', 1)", "d['k'] = 2"),
    "enum key": ("E = enum.Enum('E', 'a'); d = {E.a: 1}", "h * d[E.a] * E.a.value", "d[E.a] = 2"),
    "set": ("s = {1}", "h * (2 if 3 in s else 1)", "s.remove(1); s.add(3)"),
    "bytearray": ("b = bytearray([1])", "h * b[0]", "b[0] = 2"),
    "sign of zero": ("z = [0.0]", "h * math.copysign(1, z[0])", "z[0] = -0.0"),
    "new attribute": ("", "h * getattr(m, 'k', 1)", "m.k = 2"),
    "shadowed class attribute": ("class C: k = 1\nc = C()", "h * c.k", "c.k = 2"),
    "base class": ("class B: k = 1\nclass C(B): pass\nc = C()", "h * c.k", "B.k = 2"),
    "class of an object": (
        "class B: k = 1\nclass C: k = 2\nc = B()",
        "h * c.k",
        "c.__class__ = C",
    ),
    "special method": (
        "class C:\n    def __getitem__(self, i): return 1\nc = C()",
        "h * c[0]",
        "C.__getitem__ = lambda self, i: 2",
    ),
    "property": ("k = [1]\nclass C: p = property(lambda _: k[0])\nc = C()", "h * c.p", "k[0] = 2"),
    "class pattern": (
        "@dataclasses.dataclass\nclass C: k: int\nc = C(1)\n"
        "def read():\n    match c:\n        case C(k): return k",
        "h * read()",
        "c.k = 2",
    ),
    "shadowed builtin": ("", "abs(h)", "globals()['abs'] = np.tanh"),
    "default": ("def g(k=1): return k", "h * g()", "g.__defaults__ = (2,)"),
    "reloaded code": ("g = lambda: 1", "h * g()", "g.__code__ = (lambda: 2).__code__"),
    "function attribute": ("def g(): return g.k\ng.k = 1", "h * g()", "g.k = 2"),
    "bound method": ("d = {0: 1}; get = d.get", "h * get(0)", "d[0] = 2"),
    "cached array": ("g = functools.lru_cache(lambda: np.ones(3))", "h * g()", "g()[0] = 2"),
    "context variable": ("v = contextvars.ContextVar('v', default=1)", "h * v.get()", "v.set(2)"),
    "environment": (
        "import os; os.environ['USER_SCALE'] = '1'",
        "h * int(os.environ['USER_SCALE'])",
        "os.environ['USER_SCALE'] = '2'",
    ),
    "tensor": ("t = tg.Tensor([1.0, 1, 1])", "h * t", "t.data[1] = 2"),
    "vectorized": ("k = [1]; g = np.vectorize(lambda x: x * k[0])", "h * g([1, 2, 3])", "k[0] = 2"),
    "rule of an op": (
        "def make(k): return tg.define_op('o', lambda x: x, lambda g, y, x: g * k[0])\n"
        "k = [1]; op = make(k)",
        "op(h)",
        "k[0] = -5",
    ),
    "forward of an op": (
        "k = 1; op = tg.define_op('o', lambda x: x * k, lambda g, y, x: g)",
        "op(h)",
        "globals()['k'] = 2",
    ),
    "transformed function": (
        "g = tg.elementwise_grad((lambda k: lambda x: k[0] * x**2)(k := [1]))",
        "g(h)",
        "k[0] = 2",
    ),
    "mode of a dropout": ("d = nn.Dropout(0.5, seed=0)", "d(h)", "d.eval()"),
    "setting of a layer": ("a = nn.ELU()", "a(h)", "a.alpha = 3.0"),
    "thread-local attribute": ("c = threading.local(); c.k = 1", "h * c.k", "c.k = 2"),
    "weak reference": ("import weakref; a = np.ones(3); r = weakref.ref(a)", "h * r()", "a[0] = 2"),
    "format string": ("class C: k = 1", "h * int('{0.k}'.format(C))", "C.k = 2"),
    "namespace equality": (
        "c = types.SimpleNamespace(k=1)",
        "h * (1 + (c == type(c)(k=1)))",
        "c.k = 2",
    ),
    "copied object": (
        "import copy\nclass C: pass\nc = C(); c.k = 1",
        "h * copy.copy(c).k",
        "c.k = 2",
    ),
    "new special method": (
        "class C: pass\nc = C()",
        "h * (1 + bool(c))",
        "C.__len__ = lambda _: 0",
    ),
    "first function attribute": ("def g(): pass", "h * getattr(g, 'k', 1)", "g.k = 2"),
    "logger level": (
        "logging.getLogger('user_level').setLevel(30)",
        "h * (1 + logging.getLogger('user_level').isEnabledFor(20))",
        "logging.getLogger('user_level').setLevel(10)",
    ),
    "name of a parameter": (
        "",
        "h * (1 + sum(w.sum() for w in m.parameters() if w.name == 'W'))",
        "m.layer.weight.name = 'V'",
    ),
    "new frozen parameter": ("", "h * len(m.parameters())", "m.extra = tg.Tensor(1.0)"),
    "mode of the model": ("", "h * (1 + m.training)", "m.eval()"),
}


@pytest.mark.parametrize("parts", CHANGES.values(), ids=CHANGES)
def test_guarded_change_gives_eager_result_at_next_step(parts, monkeypatch):
    monkeypatch.setitem(sys.modules, "user_config", None)
    monkeypatch.setenv("USER_SCALE", "")
    setup, expression, _ = parts
    expected, unchanged, actual = (
        contextvars.copy_context().run(run_source, format_source(*source_parts), compile)
        for source_parts, compile in (
            (parts, False),
            ((setup, expression, "pass"), False),
            (parts, True),
        )
    )
    assert not np.allclose(expected, unchanged)
    assert_allclose(actual, expected, atol=1e-12)


def catch_item_error(h):
    try:
        return h * h[0, 0].item()
    except Exception:
        return h * h[0, 0].detach()


SCHEDULE, COUNTER = (1 / k for k in itertools.count(1)), itertools.count()
FRAME = pd.DataFrame({"w": [1.0, 2, 3]})
GENERATOR, PYTHON_GENERATOR, LOG = np.random.default_rng(0), random.Random(0), []
NOISE = tg.define_op("noise", lambda x: x + GENERATOR.normal(), lambda g, y, x: g)
RESULT = tg.Tensor(1.0, requires_grad=True) * 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, h: h * next(SCHEDULE), "`SCHEDULE`"),
        (lambda m, h: h * min(next(COUNTER), 1), "`COUNTER`"),
        (lambda m, h: h * (1 + 1e-6 * m.layer.weight.is_leaf), "differs from the eager one"),
        (lambda m, h: h * FRAME["w"].to_numpy(), r"line \d+ of test_user_code.*FRAME"),
        (lambda m, h: h * RESULT, "`RESULT`"),
        (lambda m, h: h * (time.time() > 0), r"`time\.time`"),
        (lambda m, h: h * eval("1"), "`eval`"),
        (lambda m, h: h * np.loadtxt(io.StringIO("1")), "can reach"),
        (lambda m, h: LOG.append(1) or h, "changes `LOG`"),
        (lambda m, h: h + GENERATOR.normal(), "random numbers from `GENERATOR`"),
        (lambda m, h: h + GENERATOR.spawn(1)[0].normal(), "random numbers from `GENERATOR`"),
        (lambda m, h: h + PYTHON_GENERATOR.random(), "random numbers from `PYTHON_GENERATOR`"),
        (lambda m, h: h + np.random.default_rng().normal(), "random numbers"),
        (lambda m, h: h + random.Random().random(), "random numbers"),
        (lambda m, h: NOISE(h), "random numbers from the op `noise`"),
        (lambda m, h: catch_item_error(h), r"`return h \* h\[0, 0\].item\(\)`, cannot be traced"),
    ],
)
def test_unguardable_object_is_named_in_error_before_update(function, message):
    step = make_step(function)
    with pytest.raises(RuntimeError, match=message):
        for _ in range(3):
            previous_state = step.model.state_dict()
            step(X, Y)
    assert_equal(step.model.state_dict(), previous_state)


def test_unused_unguardable_state_does_not_prevent_compilation(capsys):
    def postprocess(model, h):
        print("forward")
        logging.getLogger("user").debug("forward")
        model.shape = h.shape
        return h * np.random.default_rng(0).normal() * (time.time() if model.is_timed else 1)

    step = make_step(lambda model, h: postprocess(model, h))
    model = step.model
    model.is_timed, model.history, model.lock, model.frame = False, [], threading.Lock(), FRAME
    for _ in range(4):
        model.history.append(step(X, Y))
    assert is_compiled(step)


def test_penalty_over_parameters_compiles_beside_unrelated_state():
    def run(compile):
        model = PostprocessedLinear(
            lambda model, h: h * scipy.special.softmax([1.0, 2, sys.float_info.epsilon])
        )
        model.optimizer, model.frame = nn.Adam(model.parameters()), FRAME

        def compute_loss(p, t):
            return nn.mse(p, t) + sum((w**2).sum() for w in model.parameters())

        step = nn.train_step(model, compute_loss, model.optimizer, compile=compile)
        losses = [step(X, Y) for _ in range(4)]
        assert is_compiled(step) == compile
        return losses

    assert_allclose(run(True), run(False))


def test_python_output_stream_is_not_monitored(monkeypatch):
    class LoggingStream:
        def write(self, text):
            LOG.append(time.time())

    monkeypatch.setattr(sys, "stdout", LoggingStream())
    step = make_step(lambda m, h: print("forward") or h)
    for _ in range(4):
        step(X, Y)
    assert is_compiled(step)


def test_lazy_import_is_resolved_only_when_executed(tmp_path, monkeypatch):
    (tmp_path / "never_imported.py").write_text("raise SystemExit")
    (tmp_path / "lazy_config.py").write_text("k = 1")
    monkeypatch.syspath_prepend(tmp_path)
    source = format_source(
        "lazy import never_imported, lazy_config\nlazy_config.k = 1",
        "h * (lazy_config.k if m.training else never_imported.k)",
        "lazy_config.k = 2",
    )
    assert_allclose(run_source(source, True), run_source(source, False))
    assert sys.modules.pop("lazy_config") and "never_imported" not in sys.modules


def test_self_initializing_code_runs_once_per_warmup_step():
    def apply_warmup_scale(model, h):
        model.call_count = min(getattr(model, "call_count", 0) + 1, 2)
        return h * model.call_count

    compiled, eager = make_step(apply_warmup_scale), make_step(apply_warmup_scale, compile=False)
    assert_allclose([compiled(X, Y) for _ in range(6)], [eager(X, Y) for _ in range(6)])
    assert is_compiled(compiled)


@pytest.mark.parametrize("period", [1, 3])
def test_frequently_changing_value_is_retraced_with_backoff(period):
    trace_counter = io.StringIO()

    def postprocess(model, h):
        print(end="x" * ("traced" in repr(h)))
        return h * model.scale

    compiled, eager = steps = make_step(postprocess), make_step(postprocess, compile=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", trace_counter)
        for index in range(200):
            for step in steps:
                step.model.scale = 1 + min(index, 100) // period / 100
            assert compiled(X, Y) == pytest.approx(eager(X, Y))
    assert 2 <= len(trace_counter.getvalue()) <= 10 and is_compiled(compiled)


def test_external_leaves_accumulate_gradients(backend):
    def run_training(compile):
        critic, model = nn.Linear(3, 3, seed=1), nn.Linear(3, 3, seed=0)
        options = {"optimizer": nn.SGD(model.parameters(), 0.01), "compile": compile}
        nn.fit(model, X, Y, loss=lambda p, t: nn.mse(critic(p), t), epochs=9, **options)
        return critic.weight.grad

    assert_allclose(run_training(True), run_training(False))


class PlainObject:
    pass


@dataclasses.dataclass(slots=True)
class SlottedRecord:
    value: object


def store_in_attribute(container, value):
    container.value = value
    return container


def store_in_closure(value):
    def access_value(*new_value):
        nonlocal value
        if new_value:
            [value] = new_value
        return value

    return access_value


def store_in_object_array(value):
    array = np.empty(2, object)
    array[1] = value
    return array


def make_keyed_container(make_container, key):
    return (
        make_container,
        lambda container: container[key],
        lambda container, new_value: container.__setitem__(key, new_value),
    )


def make_attribute_container(make_container):
    return (
        make_container,
        lambda container: container.value,
        lambda container, new_value: setattr(container, "value", new_value),
    )


Key = enum.Enum("Key", "first")
Pair = collections.namedtuple("Pair", "value other")
# How to make each container around a value, read the value, and replace it (None if immutable).
CONTAINERS = [
    make_keyed_container(lambda v: [0] * 300 + [v], 300),
    make_keyed_container(lambda v: collections.deque([0, v]), 1),
    make_keyed_container(lambda v: collections.UserList([v]), 0),
    make_keyed_container(store_in_object_array, 1),
    *(
        make_keyed_container(lambda v, k=k: {k: v}, k)
        for k in ("a", np.int64(1), 0.5, (1, 2), Key.first)
    ),
    make_keyed_container(lambda v: collections.UserDict(a=v), "a"),
    make_keyed_container(lambda v: collections.ChainMap({}, {"a": v}), "a"),
    make_keyed_container(lambda v: collections.defaultdict(list, a=v), "a"),
    make_attribute_container(SlottedRecord),
    make_attribute_container(lambda v: types.SimpleNamespace(value=v)),
    make_attribute_container(lambda v: store_in_attribute(PlainObject(), v)),
    make_attribute_container(lambda v: store_in_attribute(types.ModuleType("settings"), v)),
    make_attribute_container(lambda v: type("Settings", (), {"value": staticmethod(v)})),
    (
        store_in_closure,
        lambda container: container(),
        lambda container, new_value: container(new_value),
    ),
    (lambda v: (v,), lambda container: container[0], None),
    (lambda v: Pair(v, 0), lambda container: container.value, None),
    (lambda v: frozendict(a=v), lambda container: container["a"], None),  # noqa: F821
    (lambda v: types.MappingProxyType({"a": v}), lambda container: container["a"], None),
    (lambda v: functools.partial(lambda x: x, v), lambda container: container(), None),
]
# How to make each mutable number, read it, and change it in place.
LEAVES = [
    (lambda k: np.full((128, 128), k), lambda a: a[100, 3], lambda a: a.__setitem__((100, 3), 3)),
    (lambda k: tg.Tensor([k]), lambda t: t, lambda t: t.data.fill(3)),
    (lambda k: {k}, sum, lambda s: s.add(0.5)),
    (lambda k: [k], math.fsum, lambda items: items.append(0.5)),
]


@settings(max_examples=100)
@given(
    containers=st.lists(st.sampled_from(CONTAINERS), max_size=4),
    leaf=st.sampled_from(LEAVES),
    depth=st.integers(0, 4),
    change_step=st.integers(0, 7),
)
def test_random_change_in_nested_containers_matches_eager(containers, leaf, depth, change_step):
    def build_nested_value(level, number):
        value = leaf[0](number)
        for make_container, _, _ in reversed(containers[level:]):
            value = make_container(value)
        return value

    def get_nested_value(value, level):
        for _, read_value, _ in containers[:level]:
            value = read_value(value)
        return value

    def run_training(compile):
        root = build_nested_value(0, 1.0)
        step, losses = (
            make_step(lambda m, h: h * leaf[1](get_nested_value(root, None)), compile),
            [],
        )
        for index in range(change_step + 4):
            if index == change_step and depth < len(containers) and containers[depth][2]:
                containers[depth][2](
                    get_nested_value(root, depth), build_nested_value(depth + 1, 2.0)
                )
            elif index == change_step:
                leaf[2](get_nested_value(root, None))
            losses.append(step(X, Y))
        assert is_compiled(step) == compile
        return losses

    assert_allclose(run_training(True), run_training(False), atol=1e-12)


def test_trusted_modules_exist_and_contain_no_layer_code():
    assert set(_TRUSTED_MODULES) <= sys.modules.keys()
    assert not any(
        cls.__module__.startswith(_TRUSTED_MODULES) for cls in (nn.Module, *BUILTIN_TYPES)
    )
