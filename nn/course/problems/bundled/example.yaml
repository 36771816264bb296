# The chapter's worked example. Its statement prints the second weight of layer 2 as -0.2, but all
# of its results need +0.2.
x: [-0.5, 0.5, -0.5]
y: [1]
lr: 0.6
update_biases: false
layers:
  - {w: [[0.5, -0.1], [0.6, 1.5], [-0.2, -0.2]], b: [1.6, 0.8], activation: elu}
  - {w: [[-0.5], [0.2]], b: [-1.9], activation: sigmoid}
