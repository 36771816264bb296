"""XOR by the book's algorithm and by autograd. The two loss curves are the same curve."""

import numpy as np

import nn

x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
model = nn.MLP([2, 4, 1], activations=["tanh", "sigmoid"], seed=0)

_, textbook_losses = nn.backprop.train(nn.as_problem(model, x, y, lr=2.0), epochs=1000)
optimizer = nn.SGD(model.parameters(), lr=2.0)
history = nn.fit(model, x, y, loss=nn.half_sse, optimizer=optimizer, epochs=1000)

max_difference = np.abs(np.subtract(textbook_losses, history.loss)).max()
outputs = model(x).data.ravel().round(2)
print("outputs:", outputs, f"largest gap between the curves: {max_difference:.0e}")

ax = nn.plot_loss(history)
ax.plot(range(1, 1001, 25), textbook_losses[::25], "o", color="#D55E00", fillstyle="none")
ax.legend(["autograd", "the book's algorithm"], frameon=False)
ax.figure.savefig("xor.png")
