"""The Learn screen's tour and actions, through `handle_request`."""

import base64

from numpy.testing import assert_allclose
from support import calculator
from support.app_client import AppClient, extract_tour_lines

import nn


def test_edits_recompute_every_line():
    client = AppClient("learn")
    for name, text in {"w.1.0.0": "1,5", "x.0.1": "2", "activation.1": "tanh", "lr": "1/4"}.items():
        reply = client.edit_cell(name, text)
    lines = extract_tour_lines(reply)
    assert "H₁[1] = (−0.5) · 1.5 + 2 · 0.6 + (−0.5) · (−0.2) + 1.6 = 2.15" in lines
    assert "A₁[1] = tanh(2.15) = 0.973" in lines
    assert all(map(calculator.is_equation_correct, lines))


def test_invalid_cell_is_flagged_and_last_valid_problem_is_kept():
    client = AppClient("learn", "es")
    valid_tour = client.reply["tour"]
    for name, text, expected_text in [
        ("w.2.1.0", "<b>", "«<b>» no es un número"),
        ("lr", "0", "mayor que 0"),
    ]:
        assert client.edit_cell(name, text)["tour"] == valid_tour and expected_text in client.text
        assert f'name="{name}" aria-invalid="true"' in client.markup and "<b>»" not in client.markup
    assert client.edit_cell("w.2.1.0", "0.3")["state"]["pending"] == {"lr": "0"}


def test_apply_is_blocked_by_invalid_cell():
    client = AppClient("learn")
    state = client.edit_cell("w.1.0.0", "2..5")["state"]
    assert client.send_request("apply")["state"] == state
    assert "marked in red" in client.reply["notice"]


def test_last_step_button_advances_to_next_update():
    client = AppClient("learn")
    [button] = client.edit_cell("epochs", 2)["tour"]["frames"][-1]["offers"]
    assert client.send_request(button["action"])["state"]["update"] == 2


def test_apply_continues_from_updated_weights(tmp_path):
    client = AppClient("learn")
    assert "fell from 0.423 to 0.404" in client.send_request("apply")["news"]
    assert_allclose(
        client.load_problem(tmp_path).layers[1].w, nn.solve("example")["w2_new"], 0, 5e-7
    )
    client.edit_cell("momentum", "0.9")  # momentum depends on the previous increment
    assert any("+ 0.9 · 0.08" in line for line in extract_tour_lines(client.send_request("apply")))
    client.send_request("compare")
    assert "The three methods agree" in client.text and "ΔW₂⁽²⁾[1,1]" in client.text


def test_saved_problem_round_trips(tmp_path):
    client = AppClient("learn", "es")
    state = client.send_request(edits={"l2": "0.1", "bias.2": "theta", "epochs": "2"})["state"]
    download = client.send_request("save", "problem.yaml")["download"]
    encoded_file = base64.b64encode(download["text"].encode("utf-16")).decode()
    assert (
        AppClient("learn").send_request("open", download["name"], file=encoded_file)["state"]
        == state
    )
    assert (
        '<table class="grid">' in client.send_request("save", "solution.html")["download"]["text"]
    )
    reply = client.send_request("open", "a.yaml", file=base64.b64encode(b"x: 1\nz: 2").decode())
    assert reply["notice"].startswith("a.yaml, línea 2") and reply["state"] == state


def test_tour_omits_update_phase_without_learning_rate():
    client = AppClient("learn")
    frames = client.edit_cell("lr", "")["tour"]["frames"]
    assert {frame["phase"] for frame in frames} == {"forward", "backward"}
    assert 'data-action="apply"' not in client.markup and "practise" in client.markup
