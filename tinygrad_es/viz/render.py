"""Renders DOT as SVG, PNG or PDF, with pygraphviz's bundled Graphviz or else the system's."""

import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_lock = threading.Lock()  # Graphviz keeps global state
PNG_DPI = 120
# A host with its own Graphviz, such as a browser, registers a renderer here, by format.
RENDERERS: dict[str, Callable[[str], str]] = {}


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Fontconfig writes its warnings from C, so only the file descriptor can silence them."""
    try:
        saved_descriptor = os.dup(2)
    except OSError:  # there is no standard error, as under pythonw
        yield
        return
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)


def get_svg_size(svg: str) -> tuple[float, float]:
    width, height = svg.partition('viewBox="')[2].partition('"')[0].split()[2:]
    return float(width), float(height)


def measure_dot(source: str) -> tuple[float, float]:
    """Return the width and height of the rendered picture, in points."""
    return get_svg_size(render_dot(source, "svg").decode())


def render_dot(source: str, format: str) -> bytes:
    if format in RENDERERS:
        return RENDERERS[format](source).encode()
    if format == "png":
        source = source.replace("{", f"{{ dpi={PNG_DPI}", 1)
    try:
        import pygraphviz
    except ImportError:
        if not (dot_path := shutil.which("dot")):
            raise ImportError(
                f"no renderer for format {format!r}. Run `pip install pygraphviz`, or install "
                "Graphviz (graphviz.org) so that `dot` is on the PATH. Saving as .dot still works."
            ) from None
        command = [dot_path, f"-T{format}"]
        return subprocess.run(
            command, input=source.encode(), capture_output=True, check=True
        ).stdout
    with _lock, _suppress_stderr():
        graph = pygraphviz.AGraph(string=source)
        return bytes(graph.draw(format=format, prog="dot"))
