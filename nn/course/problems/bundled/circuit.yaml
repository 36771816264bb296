# A circuit of single numbers. y reaches f by two paths, so its gradient is a sum.
formulas:
  - s = x + y
  - m = y * z
  - f = s * m
weights: {x: 2, y: -3, z: 1.5}
