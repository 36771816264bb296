"""The textbook's worked example by autograd, and then three ways side by side."""

import nn

model = nn.MLP.from_weights(
    weights=[[[0.5, -0.1], [0.6, 1.5], [-0.2, -0.2]], [[-0.5], [0.2]]],
    biases=[[1.6, 0.8], [-1.9]],
    activations=["elu", "sigmoid"],
)
x, y, eta = [[-0.5, 0.5, -0.5]], [[1.0]], 0.6

nn.half_sse(model(x), y).backward()
increments = {p.name: -eta * p.grad for p in model.parameters()}
print("ΔW2 =", increments["W2"].ravel(), end="\n\n")

print(nn.compare(model, x, y, lr=eta))
