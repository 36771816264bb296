"""One causal attention head, and the gradient of one output with respect to each word."""

import numpy as np

import tinygrad_es as tg

rng = np.random.default_rng(0)
words = rng.normal(size=(2, 5, 4))  # sentences × words × features
weights = {name: rng.normal(0, 0.5, (4, 3)) for name in ("query", "key", "value")}


def apply_attention(weights, words, np=np):
    q, k, v = (words @ weights[name] for name in ("query", "key", "value"))
    scores = np.einsum("...id,...jd->...ij", q, k) / np.sqrt(3)
    attention = np.tril(np.exp(scores - np.max(scores, axis=-1, keepdims=True)))
    attention = attention / np.sum(attention, axis=-1, keepdims=True)
    return np.einsum("...ij,...jd->...id", attention, v), attention


def compute_third_output(weights, words, np=np):
    outputs, attention = apply_attention(weights, words, np)
    return np.sum(outputs[:, 2] ** 2), attention


compute_gradients = tg.grad(compute_third_output, (0, 1), has_aux=True)
(weight_gradients, word_gradients), attention = compute_gradients(weights, words)
print("attention of the third word:", attention[0, 2].round(2))
print("its output's gradient, by word:", np.linalg.norm(word_gradients[0], axis=1).round(2))
