"""Matching submissions to the students of a roster."""

import json
from pathlib import Path

from support.sheets import make_sheet_text

import nn

NAMES = ["Eva Luna Gil", "Íñigo Muñoz", "Ana de la Torre"]


def test_grades_match_students_after_roster_changes(cli):
    Path("class.txt").write_text("\n".join([*NAMES, "Luis Paz"]), encoding="utf-8")
    variants = nn.exam("exam", 5, roster="class.txt", seed=0)
    assert NAMES[1] in Path("exam/students/form-02.html").read_text(encoding="utf-8")
    sheets = {
        "eva": make_sheet_text(variants[0], 1, "lunna gil, eva"),
        "copy": make_sheet_text(variants[0], 1, "Inigo Munoz"),
        "late": make_sheet_text(variants[4], 5, "Abel Rey"),
        "luis": make_sheet_text(variants[3], 4, "Luis"),
        "luis2": make_sheet_text(variants[3], 4, "Luis", delta2=0.5),
        "who": make_sheet_text(variants[4], 5, "Nadie", delta2=0.5),
    }
    for name, text in sheets.items():
        Path(f"exam/students/{name}.txt").write_text(text, encoding="utf-8")
    Path("class.txt").write_text("\n".join(["Abel Rey", "Luis Paz", *NAMES]), encoding="utf-8")
    rows = json.loads(cli("grade", "exam", "exam/students", "--roster", "class.txt", "--json")[1])
    assert [row["name"] for row in rows] == ["Abel Rey", "Luis Paz", *NAMES, "Nadie"]
    assert [row["mark"] for row in rows[:5]] == [100, None, 100, None, None]
    assert "two different" in rows[1]["error"] and "nothing was handed in" in rows[4]["error"]
    assert rows[3]["notes"] == ["Variant 1 was given to Eva Luna Gil."]
    assert "could not be matched" in rows[5]["notes"][0]
    assert "given to Eva" in nn.grade("exam", "exam/students/copy.txt").notes[0]


def test_variant_disambiguates_equal_names(cli):
    Path("class.txt").write_text("Ana Gil\nAna Gil")
    variants = nn.exam("exam", roster="class.txt", seed=0)
    Path("a.txt").write_text(make_sheet_text(variants[1], 2, "Ana Gil"))
    grades = nn.grade_class("exam", "a.txt", roster="class.txt").grades
    assert [grade.mark for grade in grades] == [None, 100]
    assert "too few" in cli("exam", "-o", "b", "-n", 1, "--roster", "class.txt")[2]
