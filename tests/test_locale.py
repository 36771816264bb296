"""Consistency of the translated messages."""

import re

from support.pictures import list_frame_texts

import nn


def test_spanish_function_names_are_consistent():
    model = nn.MLP([1, 1, 1], ["Sigmoide", "lineal"], seed=0)
    frame_texts = [
        *list_frame_texts(nn.mse(model([[1]]), [[0]]), "es"),
        str(nn.solve(model, 1, 0, lang="es")),
    ]
    assert "sigmoide(H1)" in "".join(frame_texts)
    assert not re.search(r"sigmoid\b|identity", "".join(frame_texts))
    assert (
        nn.plot_loss(
            nn.fit(model, [1], [0], loss=nn.mse, optimizer=nn.SGD(model.parameters(), 0), epochs=1),
            lang="es",
        ).get_xlabel()
        == "época"
    )
