# The chapter's first exercise. It takes its network from an earlier exercise, "211". We presume,
# from that name alone, that this is the one in J. I. Vásquez's public course slides.
x: [0.1, 0.2]
y: [0.5]
lr: 10
layers:
  - {w: [[-0.5], [0.4]], b: [0], activation: sigmoid}
  - {w: [[0.3]], b: [1], activation: tanh}
