"""Collecting submissions from directories and zip archives."""

import json
import zipfile
from pathlib import Path

import pytest
from support.sheets import CORRECT_LINE

import nn
from nn.course.submissions import files as submission_files


@pytest.mark.parametrize("is_zipped", [False, True])
def test_moodle_download_yields_grade_for_each_visible_file(cli, correct_sheets, is_zipped):
    files = {
        "A Ñ_11_assignsubmission_file/respuestas.txt": correct_sheets[0],
        "B_12_assignsubmission_file/no-suffix": f"name: Own B\nid: 7\n{correct_sheets[1]}",
        "C_13_assignsubmission_file/respuestas.docx": "PK",
        "D_14_assignsubmission_file/empty.txt": "",
        "E_15_assignsubmission_file/form.html": Path("exam/students/form-01.html").read_bytes(),
        "F_16_assignsubmission_file/lost.txt": correct_sheets[0].replace("variant: 1", ""),
        "G_17_assignsubmission_file/long.txt": correct_sheets[0] + "#" * 300_000,
        "A Ñ_11_assignsubmission_file/._respuestas.txt": "hidden",
        "__MACOSX/x": "hidden",
    }
    with zipfile.ZipFile("class.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        if not is_zipped:
            archive.extractall("class")
    original_paths = set(Path().rglob("*"))
    exit_code, stdout, stderr = cli(
        "grade", "exam", "class.zip" if is_zipped else "class", "--json"
    )
    rows = json.loads(stdout)
    assert [(row["name"], row["id"], row["variant"], row["mark"]) for row in rows] == [
        ("A Ñ", "11", 1, 100),
        ("B", "7", 2, 100),
        *((name, str(participant), None, None) for participant, name in enumerate("CDEFG", 13)),
    ]
    expected_errors = ("not an answer file", "empty", "form", "variant", "200 kB")
    assert all(
        expected in row["error"] for expected, row in zip(expected_errors, rows[2:], strict=True)
    )
    assert exit_code == 2 and "5" in stderr and set(Path().rglob("*")) == original_paths


def test_zip_file_limit_and_corrupt_zip_are_reported(cli):
    with zipfile.ZipFile("many.zip", "w") as archive:
        for index in range(submission_files.MAX_FILES + 1):
            archive.writestr(f"{index}.txt", "")
    exit_code, _, stderr = cli("grade", "example", "many.zip")
    assert exit_code == 2 and str(submission_files.MAX_FILES) in stderr
    Path("broken.zip").write_bytes(Path("many.zip").read_bytes()[:500])
    assert "zip" in nn.grade_class("example", "broken.zip").grades[0].error


def test_zip_member_names_decode_as_utf8_and_sort_naturally(tmp_path):
    path = tmp_path / "class.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for participant in (100, 11):
            archive.writestr(f"MarXXXa_{participant}_assignsubmission_file/a.txt", CORRECT_LINE)
    path.write_bytes(path.read_bytes().replace(b"XXX", "i\u0301".encode()))  # as macOS writes í
    grades = nn.grade_class("example", path).grades
    assert [(grade.name, grade.id) for grade in grades] == [("María", "11"), ("María", "100")]
