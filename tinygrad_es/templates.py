"""Jinja templates. HTML is escaped; in the other formats, the printers of `maths` do that."""

import functools
from pathlib import Path
from typing import Any

# LaTeX uses braces, so its templates, and those for text and Markdown, use other delimiters.
_NON_BRACE_DELIMITERS: dict[str, Any] = {
    "variable_start_string": "<<",
    "variable_end_string": ">>",
    "block_start_string": "<%",
    "block_end_string": "%>",
    "comment_start_string": "<#",
    "comment_end_string": "#>",
}


@functools.cache
def _get_environment(directory: Path, is_html: bool) -> Any:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(directory),
        autoescape=is_html,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        **({} if is_html else _NON_BRACE_DELIMITERS),
    )
    # Includes a page's scripts and styles, which are not templates.
    environment.globals["verbatim"] = lambda name: (directory / name).read_text(encoding="utf-8")
    return environment


def render_template(template_path: Path, /, **context: Any) -> str:
    environment = _get_environment(template_path.parent, template_path.suffix == ".html")
    return str(environment.get_template(template_path.name).render(**context))
