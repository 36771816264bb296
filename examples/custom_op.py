"""An op of your own: one forward and one rule give every derivative, and a picture."""

import numpy as np

import tinygrad_es as tg

arctan = tg.define_op("arctan", np.arctan, lambda g, y, x: g / (1 + x**2))
tg.gradcheck(arctan, [-2.0, 0.0, 0.5])

curvature = tg.grad(tg.grad(arctan))(1.0)
print("arctan″(1) =", curvature)

x = tg.Tensor(1.0, requires_grad=True, name="x")
angle = (arctan(x) * 4).named("angle")
angle.backward()
tg.draw(angle).save("custom_op.svg")
