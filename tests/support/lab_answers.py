"""What goes in each gap of the Spanish notebook, in order."""

GAP = "completa()"
ANSWERS = [
    # δ by hand
    '"0.0716"',
    '["0.0357", "-0.0161"]',
    '["0.0154", "-0.0143"]',
    # in NumPy
    "(y - a2) * a2 * (1 - a2)",
    "delta2 @ W2.T * (1 - a1**2)",
    "eta * a1.T @ delta2",
    "eta * x.T @ delta1",
    # a batch
    "eta / m * a1.T @ delta2",
    "eta / m * delta2.sum(axis=0)",
    "eta / m * x.T @ delta1",
    "eta / m * delta1.sum(axis=0)",
    # an engine
    "otro.data * salida.grad",
    "self.data * salida.grad",
    "1.0",
    "reversed(orden)",
    "(1 - salida.data**2) * salida.grad",
    # tensors
    "((y - a2) ** 2).sum() / (2 * len(x))",
    "-eta * peso.grad",
]
