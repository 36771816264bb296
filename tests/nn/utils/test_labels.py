"""Checks of pandas labels."""

import pandas as pd
import pytest
from support.training import X, Y, fit_model, make_mlp

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_misordered_pandas_labels_are_rejected(tmp_path):
    x, y, model = pd.DataFrame(X, columns=list("abc")), pd.Series(Y.ravel()), make_mlp()
    step = nn.train_step(model, nn.mse, nn.SGD(model.parameters(), 0.1))
    with pytest.raises(ValueError, match="columns of validation x"):
        fit_model(model, x, y, validation=(x[list("cab")], y))
    for operation in (
        lambda *data: fit_model(model, *data),
        step,
        lambda *data: nn.compare(model, *data),
    ):
        with pytest.raises(ValueError, match=r"rows of y.*y\.loc\[x\.index\]"):
            operation(x.sort_values("a"), y)
    fit_model(model, x.sort_values("a"), y.loc[x.sort_values("a").index])
    nn.save(model, tmp_path / "m")
    operations = (
        model,
        nn.load(tmp_path / "m"),
        lambda x: model(x=x.iloc[0]),
        lambda x: step(x, y),
    )
    for operation in operations:
        with pytest.raises(ValueError, match="columns of x"):
            operation(x[list("cab")])
