"""Rendering with Graphviz, and without it."""

import shutil
import subprocess
import sys

from support.pictures import list_texts, parse_svg

import nn


def test_render_writes_nothing_to_stderr(tmp_path):
    script = """import nn, sys
for suffix in 'svg png pdf dot html'.split():
    nn.draw('example').save(f'{sys.argv[1]}/f.{suffix}')"""
    process = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True)
    assert (process.returncode, process.stderr, len(list(tmp_path.iterdir()))) == (0, b"", 5)


def test_missing_renderer_reports_installation_and_saves_dot(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    exit_code, _, stderr = cli("draw", "example", "-o", "f.svg")
    assert exit_code == 2 and "pip install pygraphviz" in stderr
    assert cli("draw", "example", "--view", "graph", "-o", "f.dot")[0] == 0
    assert "must end in" in cli("draw", "example", "-o", "f.jpg")[2]


def test_render_falls_back_to_system_dot(require_dependency, monkeypatch):
    require_dependency(shutil.which("dot"), "Graphviz")
    expected = sorted(list_texts(parse_svg(nn.draw("example"))))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert sorted(list_texts(parse_svg(nn.draw("example")))) == expected
