"""The exception for invalid user input, with a translatable message."""

from typing import Any

from tinygrad_es.locale import translate

TOO_LARGE = 1e100  # the magnitude at which an input or a computed value is rejected


class InputError(ValueError):
    """Invalid input. `message_key` and `hint` are message keys, and `values` fills them in.

    `str(error)` is in English.
    """

    def __init__(
        self, message_key: str, /, line: int | None = None, hint: str = "", **values: Any
    ) -> None:
        super().__init__(message_key)
        self.message_key, self.line, self.hint, self.values = message_key, line, hint, values
        self.file: str | None = None

    def format_cause(self, lang: str) -> str:
        """Return the message and its hint in `lang`, without the file and line."""
        return " ".join(
            translate(lang, key, **self.values) for key in (self.message_key, self.hint) if key
        )

    def format_message(self, lang: str) -> str:
        """Return the file, the line and the cause in `lang`."""
        location = [self.file, translate(lang, "line", n=self.line) if self.line else None]
        return ": ".join(filter(None, [", ".join(filter(None, location)), self.format_cause(lang)]))

    def __str__(self) -> str:
        return self.format_message("en")
