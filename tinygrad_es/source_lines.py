"""Distinguishes user code from library code."""

import sysconfig
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from traceback import FrameSummary


@cache
def is_library_file(filename: str) -> bool:
    """Return True for the standard library, installed packages, and this project."""
    directories = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]
    directories += [Path(__file__).parents[1] / package for package in ("tinygrad_es", "nn")]
    path = Path(filename)
    is_installed = "site-packages" in path.parts or filename.startswith("<frozen")
    return is_installed or any(map(path.is_relative_to, directories))


def filter_user_frames(frames: Iterable[FrameSummary]) -> list[FrameSummary]:
    return [frame for frame in frames if not is_library_file(frame.filename)]


def list_user_frames(error: BaseException) -> list[FrameSummary]:
    """Return the frames of user code in the traceback of `error`, innermost last."""
    return filter_user_frames(traceback.extract_tb(error.__traceback__))


def describe_frame(frame: FrameSummary) -> str:
    """Return a location such as "line 3 of model.py, `h = x @ w`"."""
    location = f"line {frame.lineno} of {Path(frame.filename).name}"
    return f"{location}, `{frame.line}`" if frame.line else location
