# Two steps of a recurrent neuron. Both use the same u and w, so each of those gets two terms.
formulas:
  - h1 = tanh(u*x1 + w*h0)
  - h2 = tanh(u*x2 + w*h1)
  - p = v*h2
  - E = (y - p)^2 / 2
given: {x1: 0.6, x2: -0.9, h0: 0.5, y: 0.8}
weights: {u: 0.7, w: 0.4, v: 1.2}
lr: 0.3
