"""The entry point. It runs one command, and converts an error to a message and an exit code."""

import io
import os
import sys
from collections.abc import Sequence

from nn.course.errors import InputError
from tinygrad_es.locale import translate

from . import commands
from .options import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # δ and η are not in every console's code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        return int(getattr(commands, f"run_{args.command}")(args) or 0)
    except BrokenPipeError:  # the consumer, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        message = error.format_message(args.lang) if isinstance(error, InputError) else str(error)
        if isinstance(error, OSError) and error.filename:
            message_key = (
                "missing_directory" if isinstance(error, FileNotFoundError) else "unwritable"
            )
            message = translate(args.lang, message_key, path=error.filename, reason=error.strerror)
        commands.print_error(message)
        return 2
