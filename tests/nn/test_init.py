"""Weight initialisation."""

import pytest

import nn

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("init", "expected_std"),
    [("xavier", (2 / 500) ** 0.5), ("he", 0.1), ("small", 0.1), (None, (2 / 500) ** 0.5)],
)
def test_init_scheme_sets_std_and_seed_is_reproducible(init, expected_std):
    weights, same_seed, other_seed = (
        nn.MLP([200, 300], init=init, seed=seed)[0].weight.data for seed in (1, 1, 2)
    )
    assert (
        weights.std() == pytest.approx(expected_std, rel=0.02)
        and (weights == same_seed).all()
        and (weights != other_seed).all()
    )
