# The chapter's worked example with the -0.2 that its statement prints in layer 2.
x: [-0.5, 0.5, -0.5]
y: [1]
lr: 0.6
update_biases: false
layers:
  - {w: [[0.5, -0.1], [0.6, 1.5], [-0.2, -0.2]], b: [1.6, 0.8], activation: elu}
  - {w: [[-0.5], [-0.2]], b: [-1.9], activation: sigmoid}
