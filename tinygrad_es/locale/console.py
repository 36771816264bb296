"""Text that `print` can always encode. A pipe on Windows is often cp1252, which has no δ."""

import re
import sys
import unicodedata

_ASCII_SUBSTITUTES = {
    "Δ": "d", "Σ": "sum", "∂": "d", "Φ": "Phi", "√": "sqrt", "∞": "inf",
    "Ŷ": "Yhat", "ŷ": "yhat", "−": "-", "·": "*", "×": "x", "⊙": "(*)", "′": "'", "ᵀ": "^T",
    "≤": "<=", "≥": ">=", "≠": "!=", "→": "->", "⋯": "...", "½": "1/2", "✓": "ok", "✗": "X",
    "═": "=", "─": "-",
}  # fmt: skip


def _transliterate_greek(character: str) -> str:
    name = unicodedata.name(character, "")
    return (
        name.split()[-1].lower().replace("lamda", "lambda")
        if name.startswith("GREEK")
        else character
    )


def make_printable(text: str) -> str:
    """Return `text` with ASCII in place of any character that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"

    def can_encode(fragment: str) -> bool:
        return fragment.encode(encoding, "ignore").decode(encoding) == fragment

    def substitute_match(match: re.Match[str]) -> str:
        fragment = match[0]
        if can_encode(fragment):
            return fragment
        substitute = "".join(
            _ASCII_SUBSTITUTES.get(character) or _transliterate_greek(character)
            for character in fragment
        )
        substitute = unicodedata.normalize("NFKD", substitute).replace("−", "-")
        substitute = "".join(
            character for character in substitute if not unicodedata.combining(character)
        )
        return ("^" if match["power"] else "") + substitute.encode(
            "ascii", "backslashreplace"
        ).decode()

    return (
        text
        if can_encode(text)
        else re.sub(r"(?P<power>[⁽⁾⁻⁰¹²³⁴-⁹]+)|[^\x00-\x7f]", substitute_match, text)
    )
