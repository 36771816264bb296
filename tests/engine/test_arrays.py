"""Conversion of input data: text, dates and durations never become numbers."""

import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import nn
import tinygrad_es as tg

TEXT_FRAME = pd.DataFrame({"age": [1.0, 2.0], "zip": ["01001", "01002"]})


DATES = pd.to_datetime(["2020-01-02", "2020-01-03"])


NON_NUMERIC = [
    ("01001", "'01001'"),
    (b"01001", "b'01001'"),
    (bytearray(b"01001"), "01001"),
    ([1.0, "01001"], r"'01001' at index \[1\]"),
    ([Fraction(1), np.str_("01001")], "01001"),
    ([Fraction(1), np.array("01001")], "01001"),
    (np.array([1, b"01001"], object), "b'01001'"),
    (np.array(["01001", "2"], np.dtypes.StringDType()), "'01001'"),
    (TEXT_FRAME, "'01001' in column 'zip', row 0"),
    (TEXT_FRAME.zip, "'01001' in column 'zip'"),
    (TEXT_FRAME.astype({"zip": "category"}), "'01001' in column 'zip'"),
    (TEXT_FRAME.zip.astype("string"), "'01001' in column 'zip'"),
    (pd.DataFrame({"age": [1, 2], "day": DATES}), "2020-01-02.* in column 'day'"),
    (pd.DataFrame({"wait": DATES - DATES[0]}), "timedelta.* in column 'wait'"),
    ([1.5, np.datetime64("2020-01-02")], "2020-01-02"),
    ([Fraction(1), np.timedelta64(3, "ns")], "timedelta64"),
    (np.timedelta64(3, "ns"), "timedelta64"),
    (datetime.timedelta(3), "timedelta"),
]


CONSUMERS = {
    "Tensor": tg.Tensor,
    "operand": lambda data: tg.Tensor(1.0, requires_grad=True) * data,
    "assignment": lambda data: tg.zeros(2).__setitem__(..., data),
    "function": tg.tanh,
    "transform": tg.grad(np.sum),
    "program example": lambda data: tg.to_program(np.sum, data),
    "program argument": lambda data: tg.to_program(np.sum, np.ones(2))(data),
    "model": lambda data: nn.Linear(2, 1)(data),
    "loss": lambda data: nn.mse(np.ones(2), data),
    "class labels": lambda data: nn.cross_entropy(np.ones((2, 2)), data),
}


@pytest.mark.parametrize("consumer", CONSUMERS.values(), ids=CONSUMERS)
def test_non_numeric_data_error_names_the_value(consumer):
    for data, pattern in NON_NUMERIC:
        if isinstance(data, list) and isinstance(data[1], np.ndarray) and consumer is not tg.Tensor:
            continue  # transforms take a list that holds an array for a container
        if isinstance(data, np.ndarray) and consumer is CONSUMERS["program argument"]:
            with pytest.raises((TypeError, ValueError)):  # a program checks an array's dtype first
                consumer(data)
            continue
        with pytest.raises(TypeError, match=f"expected real numbers, but got .*{pattern}"):
            consumer(data)


@pytest.mark.parametrize("method", ["fit", "train_step", "predict"])
def test_training_and_prediction_reject_a_text_column(method):
    model, targets = nn.Linear(2, 1), np.ones((2, 1))
    optimizer = nn.SGD(model.parameters(), 0.1)
    calls = {
        "fit": lambda x: nn.fit(model, x, targets, loss=nn.mse, optimizer=optimizer),
        "train_step": lambda x: nn.train_step(model, nn.mse, optimizer)(x, targets),
        "predict": model.predict,
    }
    with pytest.raises((TypeError, ValueError), match="01001"):
        calls[method](TEXT_FRAME)


def test_exact_nullable_and_mixed_numbers_are_converted():
    assert tg.Tensor([Fraction(1, 4), Decimal("0.5"), 2**70]).data.tolist() == [0.25, 0.5, 2.0**70]
    columns = {"a": pd.array([1], "Int64"), "b": [True], "c": pd.Categorical([3]), "d": [0.5]}
    assert tg.Tensor(pd.DataFrame(columns)).data.tolist() == [[1, 1, 3, 0.5]]
