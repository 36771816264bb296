# The output p hears a from two sides: through the neuron c, and directly by the weight ws.
formulas:
  - a = tanh(w1*x + b)
  - c = sigmoid(w2*a)
  - p = w3*c + ws*a
  - E = (y - p)^2 / 2
given: {x: 0.8, y: 1.5}
weights: {w1: 0.9, b: -0.2, w2: -1.2, w3: 0.7, ws: 0.6}
lr: 0.4
