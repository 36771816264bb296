"""Read 8 × 8 handwritten digits with a convolutional network, and test it on a held-out quarter.

The data is the UCI set of E. Alpaydin and C. Kaynak, as bundled with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn

pixels, labels = load_digits(return_X_y=True)
images = pixels.reshape(-1, 1, 8, 8) / 16  # (batch, channels, height, width)
x, x_test, y, y_test = train_test_split(images, labels, test_size=0.25, random_state=0)

model = nn.Sequential(
    nn.Conv2d(1, 24, 3, padding=1, bias=False, seed=0, dtype=np.float32),
    nn.BatchNorm2d(24, dtype=np.float32),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(24, 48, 3, seed=1, dtype=np.float32),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(48 * 2 * 2, 10, seed=2, dtype=np.float32),
)
nn.fit(
    model,
    x,
    y,
    loss=nn.cross_entropy,
    optimizer=nn.Adam(model.parameters()),
    lr_schedule=lambda epoch: 0.01 * 0.75**epoch,
    epochs=8,
    batch_size=32,
    seed=0,
)

accuracy = (model.predict(x_test).argmax(axis=1) == y_test).mean()
print(f"held-out accuracy: {accuracy:.1%}")
