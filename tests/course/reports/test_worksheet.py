"""Moodle's grading worksheet, from roster to marks."""

import csv
import zipfile
from pathlib import Path

import openpyxl
import pytest
from support.sheets import (
    make_sheet_text,
)

import nn


@pytest.mark.parametrize(
    ("headings", "identifier_prefix", "maximum", "expected_marks"),
    [
        (
            "Identifier,Full name,Status,Grade,Maximum Grade,Last modified,Feedback comments",
            "Participant ",
            "20.00",
            ["13.00", "", ""],
        ),
        (
            "Identificador,Nombre completo,Estado,Calificación,Calificación máxima,Fecha,"
            "Comentarios de retroalimentación",
            "Participante",
            "10,00",
            ["6,50", "", ""],
        ),
    ],
)
def test_moodle_worksheet_round_trip_fills_marks(
    cli, headings, identifier_prefix, maximum, expected_marks
):
    names = ["Eva Luna Gil", "Íñigo_Muñoz/Paz", "=1+A1"]
    table = [
        [f"{identifier_prefix}{number}", name, "No, none", "", maximum, "-", ""]
        for number, name in enumerate(names, 71)
    ]
    with open("moodle.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([headings.split(","), *table])
    variants = nn.exam("exam", roster="moodle.csv", seed=0)
    directories = ["Eva Luna Gil_71", "Íñigo Muñoz Paz_72", "1 A1_73"]
    assert zipfile.ZipFile("exam/handout.zip").namelist() == [
        f"{directory}_assignsubmission_file_/form-0{number}.html"
        for number, directory in enumerate(directories, 1)
    ]

    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr(
            "Eva_71_assignsubmission_file_a.txt", make_sheet_text(variants[0], 1, delta1=0.777)
        )
        archive.writestr("Eva_71_assignsubmission_file_photo.jpg", "")
        archive.writestr(
            "I_72_assignsubmission_file/a.txt", make_sheet_text(variants[1], 2, delta2=0)
        )
    outputs = ["--csv", "out.csv", "--xlsx", "out.xlsx", "--feedback", "out.zip"]
    exit_code, stdout, _ = cli("grade", "exam", "in.zip", "--roster", "moodle.csv", *outputs)
    assert exit_code == 0 and "delta1 (+35)" in stdout
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        actual_headings, *rows = csv.reader(file)
    assert actual_headings == headings.split(",") and [row[3] for row in rows] == expected_marks
    table[2][1] = "'=1+A1"
    assert [row[:3] + row[4:6] for row in rows] == [row[:3] + row[4:6] for row in table]
    assert [bool(row[6]) for row in rows] == [True, False, False]
    pages = zipfile.ZipFile("out.zip").namelist()
    assert [page.split("_assignsubmission_file_/")[0] for page in pages] == directories[:2]
    actual_headings, *rows = openpyxl.load_workbook("out.xlsx").active.values
    assert rows[1][actual_headings.index("review")].startswith("delta1 (+35)")

    Path("scale.csv").write_text(
        f"Identifier,Full name,Grade,Scale\n{identifier_prefix}71,Eva,,Bad\n"
    )
    exit_code, _, stderr = cli(
        "grade", "exam", "in.zip", "--roster", "scale.csv", "--csv", "no.csv"
    )
    assert exit_code == 2 and "Maximum Grade" in stderr and not Path("no.csv").exists()
