"""Translated descriptions of known mistakes."""

from collections.abc import Mapping, Sequence

from tinygrad_es.locale import translate


def describe_mistake(mistake_id: str, letters: Mapping[str, str], lang: str) -> str:
    return translate(lang, f"mistake_{mistake_id}", **letters)


def format_causes(
    mistake_ids: Sequence[str], is_pair: bool, letters: Mapping[str, str], lang: str
) -> str:
    """Return a sentence listing the mistakes that would explain a wrong answer."""
    keys_by_count = ("no_cause", "one_cause", "many_causes")
    message_key = "both_causes" if is_pair else keys_by_count[min(len(mistake_ids), 2)]
    return translate(
        lang,
        message_key,
        causes="; ".join(describe_mistake(mistake_id, letters, lang) for mistake_id in mistake_ids),
    )
