"""Each script in `examples` runs, and its variables hold the results that it describes."""

import json
import runpy
from pathlib import Path

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.misc import flatten
from sklearn.neural_network import MLPClassifier

import tinygrad_es as tg

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"


def compute_sklearn_digits_accuracy(scope):
    classifier = MLPClassifier((64,), max_iter=1000, random_state=0).fit(scope["x"], scope["y"])
    return classifier.score(scope["x_test"], scope["y_test"])


def is_close(actual, expected):
    return np.allclose(flatten(actual)[0], flatten(expected)[0], rtol=1e-8, atol=1e-12)


def compute_reference_heat_gradient(scope):
    """Write the scheme as a matrix product, because HIPS autograd cannot assign in place."""
    laplacian = np.diff(np.eye(scope["CELLS"]), 2, axis=0)
    laplacian = np.pad(laplacian, [(1, 1), (0, 0)])

    def compute_error(conductivity):
        rows = [scope["initial_temperatures"]]
        while len(rows) < scope["STEPS"]:
            rows.append(rows[-1] + conductivity * anp.dot(laplacian, rows[-1]))
        return anp.sum((anp.stack(rows) - scope["measured"]) ** 2)

    return autograd.grad(compute_error)(0.1)


# By script: a predicate on its global variables.
PREDICATES = {
    "check_batch_norm": lambda scope: (
        scope["report"].mistakes == ["missing_path"]
        and str(scope["report"]) in (EXAMPLE_DIRECTORY.parent / "README.md").read_text("utf-8")
    ),
    "check_training": lambda scope: (
        scope["reports"]["sigmoid"].findings == ["vanishing_gradient"]
        and scope["reports"]["tanh"].ok
        and str(scope["reports"]["sigmoid"])
        in (EXAMPLE_DIRECTORY.parent / "docs" / "check-training.md").read_text("utf-8")
    ),
    "estimator": lambda scope: scope["scores"].mean() > 0.95,
    "recurrent": lambda scope: (
        scope["compute_loss"](scope["parameters"]) < 0.01
        and is_close(
            tg.grad(scope["compute_loss"])(scope["initial_parameters"]),
            autograd.grad(scope["compute_loss"])(scope["initial_parameters"], anp),
        )
    ),
    "gaussian_process": lambda scope: (
        abs(scope["noise"] - np.std(scope["y"] - np.sin(scope["x"]))) < 0.02
        and is_close(
            tg.hessian(scope["compute_loss"])(-np.ones(2)),
            autograd.hessian(scope["compute_loss"])(-np.ones(2), anp),
        )
    ),
    "physics_informed": lambda scope: (
        scope["error"] < 0.01
        and is_close(
            tg.grad(scope["compute_loss"])(scope["initial_weights"]),
            autograd.grad(scope["compute_loss"])(
                scope["initial_weights"], anp, autograd.elementwise_grad
            ),
        )
    ),
    "simulation": lambda scope: (
        abs(scope["estimate"] - 0.3) < 1e-4
        and is_close(tg.grad(scope["compute_error"])(0.1), compute_reference_heat_gradient(scope))
    ),
    "attention": lambda scope: (
        not scope["word_gradients"][:, 3:].round(12).any()
        and is_close(
            scope["weight_gradients"],
            autograd.grad(lambda w: scope["compute_third_output"](w, scope["words"], anp)[0])(
                scope["weights"]
            ),
        )
    ),
    "textbook": lambda scope: np.allclose(scope["increments"]["W2"], [[0.07149527], [0.06945255]]),
    "direct_vs_delta": lambda scope: (
        scope["counts"][:2] == [(9, 3), (9 + 9 * 4, 6)] and scope["counts"][-1][0] > 3**8
    ),
    "xor": lambda scope: (
        scope["max_difference"] < 1e-12
        and scope["model"](scope["x"]).data.round().ravel().tolist() == scope["y"]
    ),
    "moons": lambda scope: scope["history"].val_accuracy[-1] > 0.96 and Path("moons.png").exists(),
    "vanishing": lambda scope: scope["ratio"]["sigmoid"] > 1000 * scope["ratio"]["relu"],
    "digits": lambda scope: (
        scope["accuracy"] >= max(0.97, compute_sklearn_digits_accuracy(scope) - 0.01)
    ),
    "convolutional_digits": lambda scope: scope["accuracy"] >= 0.98,
    "character_model": lambda scope: (
        sum(word.endswith(("ar", "er", "ir")) for word in scope["samples"]) >= 18
        and not set(scope["samples"]) <= set(scope["WORDS"])
    ),
    "check_my_class": lambda scope: scope["result"].layer == 1,
    "draw_model": lambda scope: "× 30" in Path("model.svg").read_text("utf-8"),
    "custom_op": lambda scope: scope["curvature"] == -0.5 and scope["x"].grad == 2,
    "curve_fit": lambda scope: np.allclose(scope["result"].x, [2, 0.5, 3], atol=0.03),
}


@pytest.mark.parametrize(
    "script_path", sorted(EXAMPLE_DIRECTORY.glob("*.py")), ids=lambda path: path.stem
)
def test_example_produces_expected_result(script_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert PREDICATES[script_path.stem](runpy.run_path(str(script_path)))


@pytest.mark.parametrize("name", ["batch_norm", "batch_norm_es"])
def test_batch_norm_notebook_shows_the_reports_that_its_text_describes(name):
    notebook = json.loads((EXAMPLE_DIRECTORY / f"{name}.ipynb").read_text(encoding="utf-8"))
    setup, *cells = (cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    scope, mistakes = {}, []
    exec("".join(setup["source"]), scope)
    for cell in cells:
        exec("".join(cell["source"][:-1]), scope)
        report = eval(cell["source"][-1], scope)
        assert str(report).splitlines()[0] in "".join(cell["outputs"][0]["data"]["text/plain"])
        mistakes.append(report.mistakes)
    assert mistakes == [[], ["missing_path"], [], ["missing_derivative"], []]
