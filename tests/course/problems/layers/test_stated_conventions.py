"""The conventions that a worked solution states before its first step."""

import nn


def test_solution_conventions_mention_fixed_biases():
    assert "leaves the biases" in " ".join(str(nn.solve("example")).partition("Forward")[0].split())
