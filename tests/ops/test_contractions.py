"""einsum, on generated subscripts."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_es as tg


@settings(max_examples=150)
@given(st.lists(st.text("ijk", max_size=3), min_size=1, max_size=3), st.data())
def test_einsum_matches_numpy_on_random_subscripts(terms, data):
    sizes, rng = {"i": 2, "j": 3, "k": 1}, np.random.default_rng(0)
    batches = [data.draw(st.sampled_from([(), (), (2,), (1,), (2, 1)])) for _ in terms]
    arrays = [
        rng.normal(size=(*batch, *map(sizes.get, term)))
        for batch, term in zip(batches, terms, strict=True)
    ]
    subscripts = ",".join("..." + term for term in terms)
    if data.draw(st.booleans()):
        letters = data.draw(st.permutations(sorted(set("".join(terms)))))
        subscripts += "->" + "".join(letters[: data.draw(st.integers(0, 3))]) + "..."
    actual = np.einsum(subscripts, *map(tg.Tensor, arrays))
    assert_allclose(actual.data, np.einsum(subscripts, *arrays), atol=1e-12, strict=True)
    assert tg.gradcheck(lambda *xs: np.einsum(subscripts, *xs), *arrays)
