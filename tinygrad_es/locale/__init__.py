"""The message catalogs: all text for students, by key, in each language.

This directory holds the messages of formulas and pictures. A package with its own messages keeps
them in its own directory, in files such as `en.toml` or `lesson.en.toml`, and calls `add_messages`.
"""

import functools
from pathlib import Path
from typing import Any

LANGUAGES = ("en", "es")
_directories = [Path(__file__).parent]


def add_messages(directory: Path) -> None:
    """Add the message files in `directory` to the catalogs."""
    _directories.append(directory)
    load_catalog.cache_clear()


@functools.cache
def load_catalog(lang: str) -> dict[str, str]:
    """Return the format string of every message in `lang`, by key."""
    import tomllib

    if lang not in LANGUAGES:
        raise ValueError(f"lang must be one of {LANGUAGES}, not {lang!r}")
    messages: dict[str, str] = {}
    for directory in _directories:
        for path in directory.glob(f"*{lang}.toml"):
            messages |= tomllib.loads(path.read_text(encoding="utf-8"))
    return messages


def translate(lang: str, key: str, /, **values: Any) -> str:
    """Return the message `key` in `lang`, formatted with `values`."""
    return load_catalog(lang)[key].format(**values)


class Message:
    """An untranslated message. Its values may be formulas, or other messages."""

    def __init__(self, id: str, /, **values: Any) -> None:
        self.id, self.values = id, values
