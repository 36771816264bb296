"""Helpers that read the text and numbers of a rendered picture."""

from types import SimpleNamespace
from xml.etree import ElementTree

import tinygrad_es as tg
from tinygrad_es.engine import compute_gradients, node_of

SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


def parse_svg(picture):
    return ElementTree.fromstring(picture.to_svg())


def list_texts(element):
    return [node.text or "" for node in element.iter(f"{SVG_NAMESPACE}text")]


def read_numbers(svg, id):
    cell_texts = list_texts(svg.find(f".//*[@id='{id}']"))
    return [float(text.removeprefix("Δ ").replace("−", "-")) for text in cell_texts]


def find_node_id(svg, name):
    return next(
        group.get("id")
        for group in svg.iterfind(".//*[@class='node']")
        if list_texts(group)[0] == name
    )


def get_tensors_by_name(loss):
    return {
        node.name: SimpleNamespace(data=node.value, grad=g)
        for node, g in compute_gradients(node_of(loss)).items()
    }


def list_frame_titles(picture):
    return [
        list(map(picture.style.text, frame.titles)) for frame in picture.build_tours()[0].frames
    ]


def list_frame_texts(y, lang="en"):
    y.backward()
    picture = tg.draw(y, lang=lang)
    frames = picture.build_tours()[0].frames
    return [
        picture.style.text(x)
        for frame in frames
        for x in (*frame.titles, *frame.lines, *frame.notes)
    ]


def make_leaf(value, name=None):
    return tg.Tensor(value, requires_grad=True, name=name)
