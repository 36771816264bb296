"""Usage errors, in both languages."""

import argparse

import pytest

COMMANDS = "'web', 'demo', 'compare', 'solve', 'explain', 'draw', 'grade', 'exam', 'template'"
# Each command line, with its expected message in English and in Spanish.
USAGE_ERRORS = {
    "": ("missing: COMMAND", "falta: ORDEN"),
    "grade example": ("missing: ANSWERS", "falta: RESPUESTAS"),
    "draw": ("missing: PROBLEM, -o/--output", "falta: PROBLEMA, -o/--output"),
    "solve example --nope %s": (
        "unknown arguments: --nope %s",
        "argumentos desconocidos: --nope %s",
    ),
    "solv": (
        f"COMMAND cannot be 'solv'. Maybe you meant 'solve'? Choose from: {COMMANDS}",
        f"ORDEN no puede ser 'solv'. ¿Quisiste decir 'solve'? Elige entre: {COMMANDS}",
    ),
    "zzz": (
        f"COMMAND cannot be 'zzz'. Choose from: {COMMANDS}",
        f"ORDEN no puede ser 'zzz'. Elige entre: {COMMANDS}",
    ),
    "exam --format text": (
        "--format cannot be 'text'. Maybe you meant 'tex'? Choose from: 'md', 'tex'",
        "--format no puede ser 'text'. ¿Quisiste decir 'tex'? Elige entre: 'md', 'tex'",
    ),
    "exam --format {name}%d": (
        "--format cannot be '{name}%d'. Choose from: 'md', 'tex'",
        "--format no puede ser '{name}%d'. Elige entre: 'md', 'tex'",
    ),
    "demo --digits x": (
        "--digits does not accept the value 'x'",
        "--digits no admite el valor 'x'",
    ),
    "exam --layers 2-x": (
        "--layers does not accept the value '2-x'",
        "--layers no admite el valor '2-x'",
    ),
    "demo -o": ("-o/--output needs a value", "-o/--output necesita un valor"),
    "solve example --json=1": (
        "--json takes no value, but got '1'",
        "--json no lleva valor, pero recibió '1'",
    ),
    "demo --d": (
        "--d could mean --digits, --decimal-comma",
        "--d puede ser --digits, --decimal-comma",
    ),
}


@pytest.mark.parametrize(("lang", "usage_prefix"), [("en", "usage"), ("es", "uso")])
@pytest.mark.parametrize("command_line", USAGE_ERRORS)
def test_usage_error_uses_selected_language(cli, command_line, lang, usage_prefix):
    exit_code, stdout, stderr = cli("--lang", lang, *command_line.split())
    expected = USAGE_ERRORS[command_line][lang == "es"]
    assert (exit_code, stdout) == (2, "")
    assert stderr.startswith(f"{usage_prefix}: tinygrad-es ")
    assert stderr.partition(": error: ")[2] == f"{expected}\n"


def test_invalid_lang_error_uses_system_language(cli, monkeypatch):
    monkeypatch.setenv("LC_ALL", "es_MX.UTF-8")
    _, _, stderr = cli("demo", "--lang", "fr")
    assert stderr.endswith("--lang no puede ser 'fr'. Elige entre: 'en', 'es'\n")


def test_parse_arguments_restores_argparse_gettext(cli):
    cli("--lang", "es", "solv")
    assert argparse.ArgumentParser(prog="other").format_usage() == "usage: other [-h]\n"
