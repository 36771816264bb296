"""A picture's representations for notebooks."""

import io
import re
from xml.etree import ElementTree

from support.pictures import (
    SVG_NAMESPACE,
)

import nn


def test_picture_has_svg_png_and_html_representations():
    picture = nn.draw("example")
    assert (
        ElementTree.parse(io.StringIO(picture._repr_svg_())).getroot().tag == f"{SVG_NAMESPACE}svg"
    )
    assert "max-width: 100%" in picture._repr_svg_() and picture._repr_png_().startswith(b"\x89PNG")
    assert re.match(
        r'<iframe [^<>]*srcdoc="[^"]+"[^<>]*></iframe><img ', picture.page()._repr_html_()
    )
