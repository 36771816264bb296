"""Every literal message key in the source is in the catalog. A missing key fails only when used."""

import ast
import re
from pathlib import Path

import pytest

import nn.course
import tinygrad_es
from tinygrad_es.locale import LANGUAGES, load_catalog

PACKAGE_DIRECTORIES = [Path(package.__file__).parent for package in (nn, tinygrad_es)]
KEYED_FUNCTIONS = {"translate", "Message", "InputError", "make_paragraph"}
TEMPLATE_KEY_PATTERN = re.compile(r"""\btranslate\(["']([\w-]+)["']\s*[,)]""")


def list_string_literals(node):
    """Return the strings that `node` can evaluate to, if it is a literal or a conditional."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.IfExp():
            return list_string_literals(node.body) + list_string_literals(node.orelse)
    return []


def list_key_expressions(node):
    """Return the children of `node` that may be message keys."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in KEYED_FUNCTIONS:
            # The other positional arguments are a language or a line number.
            return [
                *node.args,
                *(keyword.value for keyword in node.keywords if keyword.arg == "hint"),
            ]
        case ast.Assign(targets=[ast.Name(id="message_key" | "hint") | ast.Attribute(attr="hint")]):
            return [node.value]
    return []


def find_python_keys(source):
    return {
        text
        for node in ast.walk(ast.parse(source))
        for expression in list_key_expressions(node)
        for text in list_string_literals(expression)
    } - {"", *LANGUAGES}


def read_source_files(pattern):
    paths = (path for directory in PACKAGE_DIRECTORIES for path in directory.glob(pattern))
    return {path: path.read_text(encoding="utf-8") for path in paths}


@pytest.mark.parametrize(
    ("pattern", "find_keys"),
    [("**/*.py", find_python_keys), ("**/templates/*.*", TEMPLATE_KEY_PATTERN.findall)],
    ids=["python", "templates"],
)
def test_literal_message_keys_exist_in_every_language(pattern, find_keys):
    sources = read_source_files(pattern)
    path_by_key = {key: path for path, source in sources.items() for key in find_keys(source)}
    assert len(path_by_key) > 50
    for lang in LANGUAGES:
        catalog = load_catalog(lang)
        assert {key: path for key, path in path_by_key.items() if key not in catalog} == {}


def test_find_python_keys_covers_calls_conditionals_and_hints():
    source = """
translate("en", "a", name="value")
style.translate("b" if condition else "c")
InputError("d", line, "e")
InputError(message_key, hint="f")
message_key = "g"
Message(f"prefix_{suffix}")
"""
    assert find_python_keys(source) == set("abcdefg")
