"""Read 8 × 8 handwritten digits, save the network, and test it on a held-out quarter.

The data is the UCI set of E. Alpaydin and C. Kaynak, as bundled with scikit-learn.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn

images, labels = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(images / 16, labels, test_size=0.25, random_state=0)

model = nn.MLP([64, 64, 10], activations="relu", seed=0)
optimizer = nn.Adam(model.parameters(), lr=0.003, weight_decay=1e-4)
nn.fit(model, x, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=60, batch_size=32, seed=0)
nn.save(model, "digits.safetensors")

accuracy = (nn.load("digits.safetensors")(x_test).argmax(axis=1) == y_test).mean()
print(f"held-out accuracy: {accuracy:.1%}")
