"""Matching typed names regardless of case, accents and aliases."""

import functools
import re
import unicodedata


@functools.lru_cache(1000)
def normalize_word(word: str) -> str:
    """Return `word` case-folded, with accents, spaces and punctuation removed."""
    decomposed = unicodedata.normalize("NFKD", word).casefold()
    return re.sub("[\\s_.\\-\u0300-\u036f\u200b\ufeff−–—‐‑“”‘’]", "", decomposed)


def make_alias_table(**aliases_by_name: str) -> dict[str, str]:
    """Map each keyword, and each of its space-separated aliases, to that keyword.

    >>> make_alias_table(lr="eta tasa")
    {'lr': 'lr', 'eta': 'lr', 'tasa': 'lr'}
    """
    return {
        alias: name
        for name, aliases in aliases_by_name.items()
        for alias in (name, *aliases.split())
    }
