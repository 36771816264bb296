"""The public wrappers of the ops."""

import inspect
import subprocess
import sys

from support.engine import make_leaf

import tinygrad_es as tg


def test_public_functions_have_explicit_signatures():
    for name in tg.__all__:
        assert "args" not in inspect.signature(getattr(tg, name)).parameters, name
    assert str(inspect.signature(make_leaf(1.0).maximum)) == "(b, /)"


def test_import_succeeds_when_numpy_removes_functions():
    script = """
import numpy as np
for name in "fix around amax fabs radians acos hsplit atleast_3d ldexp isclose".split():
    delattr(np, name)
import nn, tinygrad_es as tg
print(tg.fix(1.5).item(), tg.grad(np.sin)(0.0))"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("1.0 1.0\n", "")
