"""Escaping of names in DOT labels."""

import shutil
import subprocess

import pytest
from support.pictures import list_texts, parse_svg

import tinygrad_es as tg

SPECIAL_CHARACTER_NAMES = [
    "w\\",
    "<lambda>",
    "\\N",
    "a&b",
    "</script>",
    "&amp;",
    '"{a|b}"',
    "x]]>",
    "<!--",
    'charset="latin1"',
]


@pytest.mark.parametrize("name", SPECIAL_CHARACTER_NAMES)
def test_label_preserves_special_characters(name, tmp_path):
    y = tg.Tensor(2.0, requires_grad=True, name=name).exp()
    y.backward()
    picture = tg.draw(y)
    assert {name, f"= exp({name})"} <= set(list_texts(parse_svg(picture)))
    assert picture.to_html().count("</script>") == 1
    assert picture.save(tmp_path / "f.dot").read_text(encoding="utf-8") == picture.source
    assert picture.save(tmp_path / "f.PNG").read_bytes().startswith(b"\x89PNG")


def test_pdf_label_preserves_special_characters(require_dependency, tmp_path):
    require_dependency(shutil.which("pdftotext"), "pdftotext")
    tg.draw(tg.stack([tg.Tensor(1.0, True, name) for name in SPECIAL_CHARACTER_NAMES])).save(
        tmp_path / "f.pdf"
    )
    pdf_text = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "f.pdf", "-"], capture_output=True
    ).stdout.decode()
    assert set(SPECIAL_CHARACTER_NAMES) <= set(pdf_text.split())
