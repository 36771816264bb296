"""Follow-through grading with gradients, momentum and multiple updates."""

from dataclasses import replace

import numpy as np
from support import simulated_student
from support.course_problems import load_course_problem
from support.grading_trials import run_option_trials

import nn
from nn import backprop


def test_grade_follows_through_from_submitted_gradient():
    grade = nn.grade("example", {"∂E/∂W2": ["-0.150", "-0.190"], "dw2": ["0.090", "0.114"]})
    assert [verdict.status for verdict in grade.verdicts] == ["wrong", "follows"]


def test_grade_accepts_correct_rounding_under_random_options():
    counts = run_option_trials(range(25))
    assert counts["honest"] == 75 and counts["marked wrong"] == 0
    assert counts["named"] >= 0.9 * counts["planted"] > 30


def test_grade_verifies_final_weight_without_intermediate_steps():
    for seed in range(8):
        problem = replace(
            simulated_student.make_random_problem(np.random.default_rng(seed)),
            lr=0.1,
            epochs=20,
            momentum=0.9,
        )
        correct_weights = simulated_student.solve_updates_with_rounding(problem, 4)["w1_new@20"]
        assert (
            nn.grade(
                problem, simulated_student.format_answers({"w1_new@20": correct_weights}, 4)
            ).first_error
            is None
        )
    layer = backprop.Layer(np.array([[0.5], [-0.5]]), None, "relu")  # h = 0 in update 1
    problem = backprop.Problem(
        np.array([[1.0, 1], [1, 0]]), np.ones((2, 1)), (layer,), 0.3, mode="online"
    )
    assert nn.grade(replace(problem, epochs=10), {"w1_new@20": ["1.234", "0.321"]}).score == 0


def test_grade_penalizes_answers_copied_from_previous_update(tmp_path):
    for problem in nn.exam(
        tmp_path, 5, like=replace(nn.load_problem("exercise-1"), lr=0.8, epochs=2), seed=0
    ):
        first_answers = simulated_student.format_answers(
            simulated_student.solve_updates_with_rounding(replace(problem, epochs=1), 3), 3
        )
        shares = nn.grade(
            problem, first_answers | {f"{key}@2": value for key, value in first_answers.items()}
        ).shares
        assert (
            shares["dw1"] == 1
            and np.mean([share for key, share in shares.items() if "@" in key]) < 0.2
        )


def test_grade_scores_zero_for_unchanged_weights():
    problem = load_course_problem("mitchell")
    unchanged_weights = {
        f"{key}_new{update_suffix}": "0.100"
        for key in ("b1", "w2", "b2")
        for update_suffix in ("", "@2")
    }
    assert nn.grade(problem, unchanged_weights | {"w1_new@2": ["0.100", "0.100"]}).score == 0
