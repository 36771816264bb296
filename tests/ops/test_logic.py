"""Comparisons and other ops with no gradient."""

import tinygrad_es as tg


def test_equal_compares_a_list_element_by_element():
    assert (tg.equal([1, 2], 2).tolist(), tg.not_equal([1, 2], 2).tolist()) == ([0, 1], [1, 0])
