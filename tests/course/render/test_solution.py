"""The text of worked solutions."""

import nn


def test_solution_includes_textbook_terms_and_remarks(cli):
    stdout = cli("solve", "exercise-2", "--lang", "es", "--digits", "4", "--decimal-comma")[1]
    for phrase in (
        "Término de error",
        "Incremento",
        "tasa de aprendizaje",
        "La pérdida subió",
        "Saturación en la capa 2: neurona 1",
    ):
        assert phrase in stdout
    assert "δ₂[2] = 0,024979 · 0,24938 = 0,006229" in stdout
    assert "0.0681" in cli("solve", "example", "--lang", "es")[1]
    dead_relu_solution = nn.solve(
        nn.MLP.from_weights([[[1.0, -1.0]], [[1.0], [1.0]]], None, "relu"), 1, 2, lr=0.1
    )
    assert (
        "Dead ReLU in layer 1: neuron 2" in str(dead_relu_solution)
        and "loss fell" in dead_relu_solution._repr_markdown_()
    )
