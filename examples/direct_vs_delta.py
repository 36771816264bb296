"""Why δ exists: the direct method's cost grows exponentially with depth, and δ's linearly."""

import numpy as np

from nn.backprop import Layer, Problem, direct_increments, solve

rng = np.random.default_rng(0)
counts = []
print("Times that some ∂E/∂h is worked out, with 3 neurons a layer")
print("layers   direct      δ   largest gap in ΔW")
for depth in range(1, 8):
    layers = tuple(Layer(rng.normal(size=(3, 3)), None, "tanh") for _ in range(depth))
    problem = Problem(rng.normal(size=(1, 3)), rng.normal(size=(1, 3)), layers)
    dw, direct_count = direct_increments(problem)
    solution = solve(problem)
    delta_count = sum(delta.size for delta in solution.delta.values())
    max_difference = max(abs(dw[t] - solution.dw[t]).max() for t in dw)
    counts.append((direct_count, delta_count))
    print(f"{depth:6} {direct_count:8,} {delta_count:6} {max_difference:19.0e}")
