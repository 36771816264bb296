"""Atomic file writes."""

import os
from pathlib import Path

type PathLike = str | os.PathLike[str]


def write_atomically(path: Path, content: bytes) -> None:
    """Write a temporary file and rename it to `path`, so that a failure keeps the old file."""
    target_path = path.resolve()  # follow a symbolic link instead of replacing it
    temporary_path = target_path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        temporary_path.write_bytes(content)
        if target_path.exists():
            temporary_path.chmod(target_path.stat().st_mode)
        os.replace(temporary_path, target_path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)
