"""Feedback pages."""

import json
import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from support.sheets import SPECIAL_CHARACTER_NAMES, format_sheet, grade_content
from support.simulated_student import make_complete_sheet

import nn


def test_feedback_preserves_submitted_trailing_zeros(tmp_path):
    grade_content(tmp_path, "h1: [1.750, _]\ndelta2: 0.0900")
    [page] = nn.grade_class("example", tmp_path).feedback().values()
    assert ">1.750<" in page and ">0.0900<" in page


@pytest.mark.usefixtures("submissions_directory")
def test_feedback_pages_escape_html_and_are_per_student(cli):
    cli("grade", "example", "in", "--feedback", "pages", "--lang", "es")
    pages = [
        BeautifulSoup(path.read_bytes(), "html.parser") for path in sorted(Path("pages").iterdir())
    ]
    assert len(pages) == 4 and not any(page.find("script") for page in pages)
    assert SPECIAL_CHARACTER_NAMES[2] in pages[2].text and "Causa probable" in pages[2].text
    assert SPECIAL_CHARACTER_NAMES[2] not in pages[0].text and "Causa probable" not in pages[0].text


@pytest.mark.usefixtures("submissions_directory")
def test_feedback_removes_stale_pages_and_preserves_other_files(cli):
    cli("grade", "example", "in", "--feedback", "pages")
    first_page, *_, last_page = sorted(Path("pages").iterdir())
    stale_page = last_page.rename("pages/099-gone.html")
    unrelated_page = Path("pages/2026-notes.html")
    unrelated_page.write_text("<p>My own notes</p>")
    cli("grade", "example", "in", "--feedback", "pages", "--force")
    assert unrelated_page.exists() and last_page.exists() and not stale_page.exists()

    for path in Path("pages").iterdir():
        path.unlink()
    first_page.write_text("<p>Mine too</p>")
    assert cli("grade", "example", "in", "--feedback", "pages")[0] == 2
    assert first_page.read_text() == "<p>Mine too</p>"


def test_feedback_uses_exam_language_and_cell_points_sum_to_mark(cli):
    [problem] = nn.exam("exam", 1, seed=0, lang="es", decimal_comma=True)
    sheet = make_complete_sheet(problem, 3, "missing_derivative") | {"loss": "no sé"}
    Path("a.txt").write_text(f"variant: 1\n{format_sheet(sheet)}", encoding="utf-8")
    _, stdout, _ = cli("grade", "exam", "a.txt", "--feedback", "pages", "--json")
    page = BeautifulSoup(next(Path("pages").iterdir()).read_bytes(), "html.parser")
    cells = [cell.text.replace(",", ".").split(" / ") for cell in page.select("td.points")]
    earned_points, max_points = (
        sum(float(points) for points in column if points != "?")
        for column in zip(*cells, strict=True)
    )
    assert len(cells) == 30 and max_points == pytest.approx(100, abs=0.005)
    assert earned_points == pytest.approx(json.loads(stdout)[0]["mark"], abs=0.01)
    text = page.body.text
    assert "Causa probable" in text and "no sé" in text
    assert not re.search(r"\d\.\d|línea|loss|entropía", text)
