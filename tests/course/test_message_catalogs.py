"""Consistency of the message catalogs."""

import string
import tomllib
from pathlib import Path

from tinygrad_es.locale import load_catalog


def test_catalogs_have_same_keys_and_placeholders():
    def collect_placeholders(lang):
        return {
            key: {part[1] for part in string.Formatter().parse(text)} - {None}
            for key, text in load_catalog(lang).items()
        }

    assert collect_placeholders("en") == collect_placeholders("es")


def test_catalogs_have_no_duplicate_keys():
    paths = Path(__file__).parents[2].glob("[nt]*/**/locale/*en.toml")
    keys = [key for path in paths for key in tomllib.loads(path.read_text(encoding="utf-8"))]
    assert sorted(keys) == sorted(load_catalog("en"))
