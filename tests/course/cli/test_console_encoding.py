"""Output to a console that is not UTF-8."""

import os
import subprocess
import sys
from pathlib import Path

import nn


def test_demo_uses_locale_without_graphviz_or_utf8_console(tmp_path):
    env = os.environ | {
        "PATH": "",
        "PYTHONIOENCODING": "cp1252",
        "LC_ALL": "es_MX",
        "PYTHONPATH": str(Path(nn.__file__).parents[1]),
    }
    process = subprocess.run(
        [sys.executable, "-m", "nn", "demo"], capture_output=True, cwd=tmp_path, env=env
    )
    assert (process.returncode, process.stderr) == (
        0,
        b"",
    ) and "método δ" in process.stdout.decode()
    assert {path.name for path in (tmp_path / "tinygrad-es-demo").iterdir()} == {
        "network.svg",
        "graph.svg",
        "steps.html",
    }


def test_results_print_in_cp1252_and_without_stderr(tmp_path):
    script = """
import os, sys, nn
model = nn.MLP([2, 1], seed=0)
print(nn.compare("example", lang="es"), model, nn.solve(model, [1e-9, 1], 1), sep="\\n")
print(nn.grade("example", {"delta2": 1}), nn.check_backprop(lambda *args: None))
os.close(2)
sys.stderr = None
nn.draw("example").save("f.svg")
nn.fit(model, [[1, 1]], [1], loss=nn.mse, optimizer=nn.SGD(model.parameters(), 0.1))"""
    env = os.environ | {
        "PYTHONIOENCODING": "cp1252",
        "PYTHONPATH": str(Path(nn.__file__).parents[1]),
    }
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, cwd=tmp_path, env=env
    )
    stdout = process.stdout.decode("cp1252")
    assert process.returncode == 0 and (tmp_path / "f.svg").exists(), process.stderr
    assert all(
        fragment in stdout for fragment in ("método delta", "Linear(2 -> 1)", "1×10^-9", "dW1[1,1]")
    )
