"""Train mode and eval mode across threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_equal

import nn

pytestmark = pytest.mark.usefixtures("backend")


def test_predict_does_not_change_mode_of_other_threads():
    entered, resumed = threading.Event(), threading.Event()

    class BlockingDropout(nn.Dropout):
        def forward(self, x):
            if threading.current_thread() is not threading.main_thread():
                entered.set()
                resumed.wait(10)
            return super().forward(x)

    model, ones = BlockingDropout(0.5, seed=0), np.ones(100)
    with ThreadPoolExecutor(1) as pool:
        prediction = pool.submit(model.predict, ones)
        entered.wait(10)
        train_output = model.train()(ones).data
        resumed.set()
    assert_equal(prediction.result(), ones)
    assert set(train_output) == {0, 2}
