"""Markdown and LaTeX output, checked with external tools."""

import html
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from support.random_problems import make_random_problem

import nn


def test_markdown_math_is_unchanged_by_cmark_gfm(cli):
    from cmarkgfm import github_flavored_markdown_to_html

    wide_problem = make_random_problem(
        [12, 3, 9, 2], ["leaky_relu", "softmax", "identity"], "bce", 2, 0
    )
    nn.solve(replace(wide_problem, lr=1e-9, delta_sign="plus", w_layout="outputs_by_inputs")).save(
        "a.md"
    )
    nn.solve("example", lang="es", decimal_comma=True).save("b.md")
    assert cli("exam", "-n", 1, "-o", ".")[0] == 0
    paths = list(Path().rglob("*.md"))
    assert len(paths) == 4
    for path in paths:
        source = path.read_text(encoding="utf-8")
        page = html.unescape(github_flavored_markdown_to_html(source))
        formulas = re.findall(r"\$\$?[^$]+\$\$?", source)
        assert formulas and re.findall(r"\$\$?[^$]+\$\$?", page) == formulas
        assert "<em>" not in page and "<a " not in page


def test_latex_output_compiles_without_overfull_boxes(require_dependency, cli):
    require_dependency(shutil.which("pdflatex"), "pdflatex")
    nn.solve("exercise-2", lang="es", decimal_comma=True).save("a.tex")
    nn.explain("exercise-2", "w1[1,1]", lang="es").save("c.tex")
    nn.solve(make_random_problem([1] * 5, ["gelu", "silu", "elu", "relu"], "sse", 1, 0)).save(
        "d.tex"
    )
    wide_problem = make_random_problem(
        [12, 3, 9, 2], ["leaky_relu", "softmax", "identity"], "bce", 2, 0
    )
    nn.solve(
        replace(
            wide_problem,
            lr=1e-9,
            delta_sign="plus",
            w_layout="outputs_by_inputs",
            update_biases=False,
        )
    ).save("b.tex")
    assert (
        cli(
            "exam",
            "-n",
            1,
            "-o",
            ".",
            "--format",
            "tex",
            "--lang",
            "es",
            "--activations",
            "relu,sigmoide",
        )[0]
        == 0
    )
    paths = list(Path().rglob("*.tex"))
    assert len(paths) == 6
    for path in paths:
        process = subprocess.run(
            ["pdflatex", "-halt-on-error", path.name],
            cwd=path.parent,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )
        assert process.returncode == 0 and b"Overfull" not in process.stdout, process.stdout[-800:]
