"""The step-through page, in real browsers."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

import nn
import tinygrad_es as tg

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


@pytest.fixture
def open_picture(open_page, tmp_path):
    file_numbers = count()
    return lambda picture, *viewport_size: open_page(
        picture.save(tmp_path / f"{next(file_numbers)}.html"), *viewport_size
    )


def list_visible_texts(page, id):
    return [
        text.text_content() for text in page.locator(f"#a_{id} text").all() if text.is_visible()
    ]


def test_network_page_reveals_values_at_their_steps(open_picture):
    page = open_picture(nn.draw("example"))
    assert list_visible_texts(page, "h1-0") == [] and page.is_disabled("#back")
    page.click("#next")
    assert list_visible_texts(page, "h1-0") == ["1.75"] and list_visible_texts(page, "h1-1") == []
    assert "(−0.5) · 0.5 + 0.5 · 0.6 + (−0.5) · (−0.2) + 1.6 = 1.75" in page.inner_text("#lines")
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    assert list_visible_texts(page, "delta2-0") == [
        "0.0681"
    ] and "Backward pass" in page.inner_text("#phase")
    assert page.locator("#n2-0.lit, #flow2.lit").count() == 2
    page.keyboard.press("ArrowLeft")
    assert list_visible_texts(page, "delta2-0") == [] and list_visible_texts(
        page, "loss-value"
    ) == ["0.423"]

    page.click("#w1-2-1")
    assert list_visible_texts(page, "dw1-2-1") == ["Δ −0.00409"]
    page.locator("#slider").fill("2")
    page.keyboard.press("ArrowRight")  # with the slider in focus, still one step
    assert page.input_value("#slider") == "3"
    page.click("#n1-0")
    page.click("#n1-0")
    assert "δ₁[1] = 0.06809 · (−0.5) · 1 = −0.0340" in page.inner_text("#lines")


def test_graph_page_accumulates_gradients_and_escapes_names(open_picture):
    name = "</script><img src=x>"
    x = tg.Tensor([3.0, 1.0], requires_grad=True, name=name)
    y = (x * x).sum().named("y")
    y.backward()
    page = open_picture(tg.draw(y))
    assert list_visible_texts(page, "n0-grad") == []
    page.keyboard.press("End")
    assert list_visible_texts(page, "n0-grad") == [
        "6",
        "2",
    ] and f"∂y/∂{name} += g ⊙ {name}" in page.inner_text("#title")
    assert page.locator(".result").last.inner_text() == "(6, 2)"


def draw_xor_graph():
    loss = nn.half_sse(nn.MLP([2, 4, 1], ["tanh", "sigmoid"], seed=0)(XOR[0]), np.c_[XOR[1]])
    loss.backward()
    return tg.draw(loss)


PICTURES = {
    "xor graph": draw_xor_graph,
    "xor": lambda: nn.draw(nn.MLP([2, 4, 1], ["tanh", "sigmoid"], seed=0), *XOR, lang="es"),
    "wide": lambda: nn.draw(nn.MLP([20, 7, 3], seed=0), np.eye(20)[:9], [0] * 9, "cross_entropy"),
}
# Returns the steps at which a result, or the next button, is outside the viewport.
FIND_CLIPPED_STEPS_SCRIPT = """() => {
  const next = document.getElementById("next"), text = document.getElementById("text");
  const failingSteps = [];
  const isInside = (a, b) =>
    a.top >= b.top - 1 && a.bottom <= b.bottom + 1 &&
    a.left >= b.left - 1 && a.right <= b.right + 1;
  const window = {top: 0, left: 0, bottom: innerHeight, right: innerWidth};
  for (let step = 1; !next.disabled; step++) {
    next.click();
    const results = [...text.querySelectorAll(".result")]
      .map((result) => result.getBoundingClientRect());
    const isVisible = results.length &&
      results.every((result) => isInside(result, text.getBoundingClientRect()));
    if (!isVisible || !isInside(results.at(-1), window) ||
        !isInside(next.getBoundingClientRect(), window))
      failingSteps.push(step);
  }
  return failingSteps;
}"""


@pytest.mark.parametrize("viewport_size", [(1366, 650), (390, 844)], ids=str)
@pytest.mark.parametrize("picture", PICTURES.values(), ids=PICTURES)
def test_page_keeps_each_result_in_viewport(open_picture, picture, viewport_size):
    page = open_picture(picture(), *viewport_size)
    assert page.evaluate(FIND_CLIPPED_STEPS_SCRIPT) == [] and int(page.input_value("#slider")) > 10


def test_last_step_shows_updated_weights_and_loss(open_picture):
    page = open_picture(nn.draw("exercise-2"))
    page.keyboard.press("End")
    assert "The loss rose from 0.000666 to 0.0909" in page.inner_text("#notes")
    assert list_visible_texts(page, "loss_after-value") == ["0.0909"]
    assert "W₂*[1,2]" in page.text_content("#w2-0-1") and "−0.740" in page.text_content("#w2-0-1")


def test_url_preserves_selected_example_and_step(open_picture):
    page = open_picture(nn.draw(nn.MLP([2, 2, 1], "tanh", seed=0), *XOR, example=1))
    assert page.locator("#example option:checked").inner_text() == "Example 2 of 4"
    page.click("#next")
    page.click("#next")
    page.select_option("#example", label="Example 4 of 4")
    assert "H₁[4,2] = 1 ·" in page.inner_text("#lines")
    page.reload()
    assert page.input_value("#slider") == "2"
    assert page.inner_text("#example option:checked") == "Example 4 of 4"
    page.evaluate("history.go(-2)")
    page.wait_for_selector("#lines :text('H₁[2,1]')")


@pytest.mark.parametrize("view", ["network", "graph"])
def test_next_button_continues_into_next_update(open_picture, view):
    page = open_picture(nn.draw(replace(nn.load_problem("exercise-1"), epochs=2), view=view))
    page.keyboard.press("End")
    page.click("#next")
    page.reload()
    assert page.inner_text("#example option:checked") == "Update 2 of 2"
    assert "E⁽²⁾" in page.text_content("svg")
    page.click("#back")
    assert "E⁽¹⁾" in page.text_content("svg") and page.input_value("#slider") != "0"


def test_fixed_bias_is_tappable_and_shows_note(open_picture):
    page = open_picture(nn.draw("example"), 390, 844)
    assert page.locator("#w1-b-0").bounding_box()["height"] >= 24
    page.click("#w1-b-0")
    assert "leaves the biases as they are" in page.inner_text("#notes")


def test_embedded_page_does_not_scroll_notebook(open_page, tmp_path):
    cell = nn.draw("exercise-2").page()._repr_html_()
    filler = '<div style="height: 400px"></div>'
    (tmp_path / "n.html").write_text(
        f"<!DOCTYPE html><meta charset=utf-8>{filler}{cell}{filler}", "utf-8"
    )
    page = open_page(tmp_path / "n.html")
    page.evaluate("scrollTo(0, 600)")
    assert not page.is_visible("img")
    for _ in range(6):
        page.frame_locator("iframe").locator("#next").dispatch_event("click")
    assert page.frame_locator("iframe").locator("#slider").input_value() == "6"
    assert page.evaluate("scrollY") == min(
        600, page.evaluate("document.documentElement.scrollHeight - 650")
    )


def test_spanish_page_fits_phone_viewport(open_picture):
    page = open_picture(nn.draw("exercise-2", lang="es"), 360, 640)
    page.get_by_text("Siguiente").click()
    assert "Propagación hacia adelante" in page.inner_text("#phase")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for id in ("#next", "#n1-0"):
        box = page.locator(id).bounding_box()
        assert (
            box["height"] >= 44
            and 0 <= box["x"] <= 360 - box["width"]
            and box["y"] + box["height"] <= 640
        )
