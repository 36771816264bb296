"""Generating an exam directory."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from support.simulated_student import CELL_POINTS, MISTAKE_IDS, format_answers, solve_with_rounding

import nn


@pytest.mark.parametrize("activation", ["elu", "relu"])
def test_exam_variants_are_distinct_and_pass_quality_checks(tmp_path, activation):
    variants = nn.exam(tmp_path, 6, seed=1, activations=[activation, "sigmoid"])
    assert len({str(nn.solve(problem).as_dict()) for problem in variants}) == 6
    for problem in variants:
        solution = nn.solve(problem)
        input_values = np.hstack(
            [
                array.ravel()
                for array in (
                    problem.x,
                    problem.y,
                    *(parameter for layer in problem.layers for parameter in (layer.w, layer.b)),
                )
            ]
        )
        assert (
            (input_values == input_values.round(1)).all()
            and 0.1 < solution["a2"] < 0.9
            and abs(solution["delta2"]) >= 0.01
        )
        assert solution["h1"].min() < -0.05 and solution["h1"].max() > 0.05
        assert all(
            abs(delta) >= 0.01 or (activation == "relu" and h < 0)
            for delta, h in zip(solution["delta1"], solution["h1"], strict=True)
        )
        for mistake_id in set(MISTAKE_IDS) - {"transposed", "missing_average"}:
            assert (
                mistake_id
                in nn.grade(
                    problem, format_answers(solve_with_rounding(problem, 3, mistake_id), 3)
                ).mistakes
            )


def test_exam_command_is_reproducible_and_protects_submissions(cli):
    def read_files(directory):
        return {
            path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*.*")
        }

    for directory, seed in (("a", 3), ("b", 3), ("c", 4)):
        assert cli("exam", "-n", 2, "--seed", seed, "-o", directory)[0] == 0
    assert read_files("a") == read_files("b") != read_files("c") and len(read_files("a")) == 15
    assert "Δ" not in Path("a/students/network-01.svg").read_text(encoding="utf-8")

    for variant in (1, 2):
        sheet = Path(f"a/students/answers-0{variant}.yaml")
        delta = nn.solve("a/keys/problem-01.yaml")["delta2"][0]
        sheet.write_text(
            sheet.read_text(encoding="utf-8").replace("delta2:", f"delta2: {delta:.4f}"),
            encoding="utf-8",
        )
    rows = json.loads(cli("grade", "a", "a/students", "--json")[1])
    assert [(row["variant"], row["score"]) for row in rows] == [(1, 0.2), (2, 0)]
    assert "another exam" in cli("grade", "c", sheet)[2]
    assert "variant 2" in cli("grade", "a/keys/problem-01.yaml", sheet)[2]

    original_files = read_files("a")
    assert "--seed 3" in cli("exam", "-o", "b")[2]
    exit_code, _, stderr = cli("exam", "-n", 1, "-o", "a", "--force")
    assert (
        exit_code == 2
        and "answers-01.yaml has answers" in stderr
        and read_files("a") == original_files
    )

    Path("b/students/notes.txt").write_text("mine")
    assert cli("exam", "-n", 1, "-o", "b", "--force", "--format", "tex")[0] == 0
    assert cli("exam", "-n", 1, "-o", "fresh", "--format", "tex")[0] == 0
    assert read_files("b").keys() == read_files("fresh").keys() | {Path("students/notes.txt")}


def test_exam_without_seed_stores_reproducing_seed(tmp_path):
    def generate_problem_text(directory, **options):
        return nn.problem_template(nn.exam(tmp_path / directory, 1, **options)[0])

    first_problem, second_problem = generate_problem_text("a"), generate_problem_text("b")
    seed = json.loads((tmp_path / "a/keys/exam.json").read_bytes())["seed"]
    assert second_problem != first_problem == generate_problem_text("c", seed=seed)


def test_exam_papers_include_points_and_rule(tmp_path):
    [problem] = nn.exam(tmp_path, 1, seed=0)
    for name in ("print.html", "students/form-01.html", "students/statement-01.md"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "35 for the hidden error terms" in text and "too few digits, earns half" in text
    key_page = BeautifulSoup((tmp_path / "keys/key.html").read_bytes(), "html.parser")
    for name, expected in solve_with_rounding(problem, 9, extra_keys=["loss_after"]).items():
        group = key_page.find("fieldset", {"data-key": name})
        actual = [float(box.text.replace("−", "-")) for box in group.select(".box")]
        assert actual == pytest.approx(np.ravel(expected), rel=1e-3)
        assert {label.text for label in group.select("small")} == {f"{CELL_POINTS[name]:.4g} pt"}


def test_exam_like_copies_problem_structure(cli):
    pattern = replace(
        nn.load_problem("exercise-2"),
        loss="sse",
        delta_sign="plus",
        w_layout="outputs_by_inputs",
        ask=(("delta2", 2.0), ("dw1", 1.0)),
    )
    Path("mine.yaml").write_text(nn.problem_template(pattern), encoding="utf-8")
    assert cli("exam", "-n", 3, "--seed", 0, "--like", "mine.yaml", "-o", "out")[0] == 0

    def get_structure(problem):
        layers = [(layer.w.shape, layer.b is None, layer.activation) for layer in problem.layers]
        return (
            problem.x.shape,
            layers,
            problem.loss,
            problem.delta_sign,
            problem.w_layout,
            problem.ask,
            problem.lr,
        )

    variants = [nn.load_problem(path) for path in Path("out/keys").glob("*.yaml")]
    assert [get_structure(problem) for problem in variants] == [get_structure(pattern)] * 3
    assert len({problem.layers[0].w.tobytes() for problem in [pattern, *variants]}) == 4
    assert cli("exam", "--like", "mine.yaml", "--layers", "3-1", "-o", "other")[0] == 2


def test_exam_statement_includes_grading_conventions(tmp_path):
    example = nn.load_problem("example")  # which leaves its biases alone
    batch = replace(example, x=np.tile(example.x, (2, 1)), y=np.tile(example.y, (2, 1)))
    nn.exam(tmp_path, 1, like=batch, seed=0)
    text = BeautifulSoup((tmp_path / "print.html").read_bytes(), "html.parser").text
    assert "leaves the biases as they are" in text and "δ = −2 · ∂E/∂h" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--layers 2-1-1 --activations relu,sigmoid", "both of its branches"),
        ("--layers 2-99-1", "1 to 6 neurons"),
        ("--activations relu", "layers: 2; activations: 1"),
        ("-n 0", "1 to 500"),
    ],
)
def test_exam_command_rejects_invalid_options_without_writing(cli, options, message):
    exit_code, _, stderr = cli("exam", "-o", "out", *options.split())
    assert exit_code == 2 and message in stderr and not Path("out").exists()
