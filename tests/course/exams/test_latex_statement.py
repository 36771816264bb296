"""The LaTeX statement of an exam."""

from pathlib import Path


def test_latex_statement_uses_a4_and_has_name_field(cli):
    assert cli("exam", "-n", 1, "-o", ".", "--format", "tex", "--lang", "es")[0] == 0
    statement = Path("students/statement-01.tex").read_text(encoding="utf-8")
    assert "a4paper" in statement and r"Nombre: \hrulefill" in statement
