"""Parsing answer sheets."""

import pytest
from support.sheets import CORRECT_LINE, grade_content

import nn


@pytest.mark.parametrize(
    "line",
    [
        "delta1: [-0.0340, 0.0136]",
        "delta1: [-0,0340; 0,0136]",
        "delta1: [-0,0340, 0,0136]",
        "delta1: [-0,0340,0,0136]",
        "delta1: -0,0340\t0,0136",
        "delta1\t-0,0340\t0,0136",
        "δ₁ = (−0.0340  0.0136)",
        "delta1:\n  - [-0.0340, 0.0136]",
        "DELTA_1:\n  - -0.0340\n  - 0.0136",
        "delta1: [0.0681 * -0.5 = -0.0340, 0.0681 * 0.2 = 0.0136]  # by hand",
        "delta1 ≈ -0'0340 y 0'0136...",
        "delta1: -0,0340; 0,0136 (con cuatro decimales)",
        "delta1:\n  -0,0340\n  0,0136\n\n",
        '{"delta1": [-0.0340, 0.0136]}',
        "<p>delta1: [-0.0340,&nbsp;0.0136]</p>",
        "<p><strong>delta1</strong>: [-0.0340, <em>1.36</em>×10<sup>-2</sup>]<br></p>",
        "<table><tr><td><p>delta1</p></td><td>-0,0340</td><td>0,0136</td></tr></table>",
        "**delta1**: [-0.0340, 0.0136]",
        "delta1: [(-0,0340); 1,36x10-2]",
    ],
)
def test_list_notations_parse_to_same_values(tmp_path, line):
    grade = grade_content(tmp_path, line)
    [verdict] = grade.verdicts
    assert verdict.answer.value.tolist() == [[-0.034, 0.0136]]
    assert (grade.score, grade.notes) == (0.35, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_header_fields_parse_in_common_encodings(tmp_path, encoding):
    text = f"Nombre: Begoña\r\nApellidos: Muñoz\r\nDNI: 00123\r\n{CORRECT_LINE}"
    grade = grade_content(tmp_path, text.encode(encoding))
    assert (grade.name, grade.id, grade.score) == ("Begoña Muñoz", "00123", 0.2)


@pytest.mark.parametrize(
    "line",
    [
        "loss_after: no me dio tiempo",
        "h1: [1.75, 1.7",
        "h1: [1.75, 1.7, 3.1]",
        "Perdón por el retraso",
        "h2: 1e999",
        "a1: 1,750",
        "h1: 1,7",
        "delta1: [-3,40; 1,36]·10^-2",
        "delta1: -[0.0340, -0.0136]",
        "delta1: - [0.0340, -0.0136]",
        "a1: a1[1] = 1.75, a1[2] = 1.7",
        "# E: loss. [0.423]\nloss:",
        "a2: 0.0805\na2: 0.3",
    ],
)
def test_invalid_line_does_not_affect_other_lines(tmp_path, line):
    grade = grade_content(tmp_path, f"name: A\n{line}\n{CORRECT_LINE}")
    assert (grade.name, grade.score) == ("A", 0.2)
    assert len(grade.notes) == 1 and "line" in grade.notes[0].lower()


def test_parser_splits_inline_answers_and_distinguishes_minus_from_bullet(tmp_path):
    text = "h2 = -2.435 -> a2 = 0.0805, δ2 = 0.0681\n\n12345678\ndb1:\n  0,0082\n  - 0,0204"
    grade = grade_content(tmp_path, text)
    assert [verdict.answer.value.ravel().tolist() for verdict in grade.verdicts] == [
        [-2.435],
        [0.0805],
        [0.0681],
        [0.0082, -0.0204],
    ]


def test_single_line_matrix_parses_in_row_major_order(tmp_path):
    expected = nn.solve("exercise-2")["dw2"]
    grade = grade_content(
        tmp_path, "dw2: " + "; ".join(f"{value:.4f}" for value in expected.flat), "exercise-2"
    )
    assert grade.shares["dw2"] == 1
