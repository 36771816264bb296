"""Help text and option errors in Spanish."""

import re

import pytest


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("--help", "órdenes"),
        ("draw --help", "qué ejemplo mostrar"),
        ("", "falta: ORDEN"),
        ("solve", "falta: PROBLEMA"),
        ("solve example --nope", "argumentos desconocidos: --nope"),
        ("solve example --digits x", "--digits no admite el valor"),
        ("solve example -o", "necesita un valor"),
        ("solve example --d", "--d puede ser"),
        ("solve example --json=1", "no lleva valor"),
        ("draw example -o f.svg --view 3d", "Elige entre"),
        ("solve example --digits 0", "las cifras deben ser"),
        ("draw example -o f.svg --example 2", "debe ser de 1 a 1"),
    ],
)
def test_help_and_option_errors_are_translated(cli, command_line, expected_text):
    _, stdout, stderr = cli(*command_line.split(), "--lang", "es")
    assert expected_text in stdout + stderr and not re.search(
        r"usage|argument |options|show|the ", stdout + stderr
    )
