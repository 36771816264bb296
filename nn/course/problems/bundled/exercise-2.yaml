# The chapter's second exercise. The step overshoots, so the loss rises.
x: [6, 7]
y: [1.0, 0.5]
lr: 3
layers:
  - {w: [[-0.4, 0.2], [0.8, 1.0]], activation: relu}
  - {w: [[0.1, -0.8], [0.4, 0.3]], activation: sigmoid}
