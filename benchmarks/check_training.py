"""How often `nn.check_training` names a planted fault, and how often it reports a false one.

Each model is first trained with `fit`, and counts only if it fails or learns as labelled.

Run: python benchmarks/check_training.py [tuning | held-out] [broken | healthy]
"""

import sys
from pathlib import Path

import numpy as np

import nn

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import training_cases

EPOCH_COUNT = 1000
MIN_HEALTHY_SCORE, MAX_BROKEN_SCORE = 0.8, 0.6


def train_and_score(model, x, y, loss, optimizer):
    """Return R², or the share of the majority class's errors that is removed. NaN on an error."""
    try:
        nn.fit(model, x, y, loss=loss, optimizer=optimizer, epochs=EPOCH_COUNT)
    except FloatingPointError:
        return np.nan
    except RuntimeError as error:  # raised after training, so the model can still be scored
        assert "never had a gradient" in str(error), error
    output = model.predict(x)
    if loss is nn.mse:
        return 1 - np.mean((output.reshape(y.shape) - y) ** 2) / y.var(0).mean()
    threshold = 0.5 if loss is nn.half_sse else 0
    labels = output.argmax(1) if output.shape[1] > 1 else output[:, 0] > threshold
    return 1 - np.mean(labels != y) / (1 - np.bincount(y.astype(int)).max() / len(y))


def measure_cases(cases, first_seed, is_broken):
    """Print a line for each case, and then the totals."""
    totals = np.zeros(4, int)
    for seed, case in enumerate(cases, first_seed):
        if bool(case.fault) != is_broken:
            continue
        arguments = case.build(seed)
        results = [nn.check_training(*arguments), nn.check_training(*arguments[:4])]
        score = train_and_score(*arguments)
        is_verified = not score > MAX_BROKEN_SCORE if is_broken else score >= MIN_HEALTHY_SCORE
        if not is_broken:
            results.append(nn.check_training(*arguments))
        outcomes = [case.fault in result.findings if is_broken else result.ok for result in results]
        if is_verified:
            totals[: len(outcomes) + 1] += [1, *outcomes]
        status = "excluded" if not is_verified else "right" if outcomes[0] else "WRONG"
        print(seed, status, case.fault, f"{score:.2f}", *(x.findings for x in results), flush=True)
    label = "broken: fault named" if is_broken else "healthy: no finding"
    summary = f"{totals[0]} {label} in {totals[1]}; with no optimiser, {totals[2]}"
    print(summary if is_broken else f"{summary}; after training, {totals[3]}")


if __name__ == "__main__":
    is_held_out = "held-out" in sys.argv
    cases = training_cases.HELD_OUT_CASES if is_held_out else training_cases.TUNING_CASES
    for kind in [kind for kind in ("broken", "healthy") if kind in sys.argv] or ["broken", ""]:
        measure_cases(cases, 1000 if is_held_out else 0, kind == "broken")
