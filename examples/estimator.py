"""A scikit-learn classifier built on `nn.fit` and `predict`, for pipelines and searches."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nn


class Network(ClassifierMixin, BaseEstimator):
    def __init__(self, hidden=16, epochs=100, seed=0):
        self.hidden, self.epochs, self.seed = hidden, epochs, seed

    def fit(self, x, y):
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.model_ = nn.MLP([x.shape[1], self.hidden, len(self.classes_)], seed=self.seed)
        adam = nn.Adam(self.model_.parameters(), lr=0.01)
        nn.fit(self.model_, x, labels, loss=nn.cross_entropy, optimizer=adam, epochs=self.epochs)
        return self

    def predict(self, x):
        return self.classes_[self.model_.predict(x).argmax(axis=1)]


x, y = load_wine(return_X_y=True)
scores = cross_val_score(make_pipeline(StandardScaler(), Network()), x, y, cv=5)
print(f"accuracy on held-out wines: {scores.mean():.2f}")
