"""Statistics of the grader on simulated sheets."""

from collections import Counter
from dataclasses import replace

import numpy as np
from support.random_problems import randomize_options
from support.simulated_student import (
    CELL_POINTS,
    FORWARD_KEYS,
    MISTAKE_IDS,
    OPTION_MISTAKE_IDS,
    format_answers,
    make_complete_sheet,
    make_follow_through_sheet,
    make_guessed_sheet,
    make_random_problem,
    make_single_error_sheet,
    make_zero_sheet,
    solve_updates_with_rounding,
    solve_with_rounding,
)

import nn


def run_trials(seeds):
    """Count correct sheets graded as wrong, and each mistake's injections and diagnoses."""
    counts = Counter()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        problem, decimal_places = make_random_problem(rng), 3 + seed % 2
        correct_values = solve_with_rounding(
            problem,
            decimal_places,
            truncates=rng.random() < 0.3,
            uses_output_derivative=rng.random() < 0.5,
        )
        partial_values = {key: value for key, value in correct_values.items() if rng.random() < 0.4}
        scientific_sheet = {
            key: np.char.mod("%.2e", value)
            for key, value in solve_with_rounding(problem, 3, uses_significant_figures=True).items()
        }
        for sheet in (
            format_answers(correct_values, decimal_places),
            format_answers(partial_values, decimal_places),
            scientific_sheet,
        ):
            counts["honest"] += 1
            grade = nn.grade(problem, sheet)
            counts["marked wrong"] += grade.first_error is not None
            counts["unsure"] += any(verdict.status == "unsure" for verdict in grade.verdicts)
        correct_values = solve_with_rounding(problem, decimal_places)
        for mistake_id in MISTAKE_IDS:
            sheet = solve_with_rounding(problem, decimal_places, mistake_id)
            # The first changed value must differ by over five units in its last place (times η).
            differences = (
                np.abs(sheet[key] - correct_values[key]).max() * 10**decimal_places for key in sheet
            )
            if next((difference for difference in differences if difference > 0.5), 0) > 5.5 * max(
                1, problem.lr
            ):
                counts[f"planted {mistake_id}"] += 1
                counts[f"named {mistake_id}"] += (
                    mistake_id in nn.grade(problem, format_answers(sheet, decimal_places)).mistakes
                )
    return counts


def run_option_trials(seeds):
    """Like `run_trials`, on problems with several updates, momentum, L2 and thresholds."""
    counts = Counter()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        problem = make_random_problem(rng)
        problem = randomize_options(replace(problem, lr=min(problem.lr, 0.6)), rng)
        decimal_places = 3 + seed % 2
        correct_values = solve_updates_with_rounding(
            problem, decimal_places, by_gradient=rng.random() < 0.3
        )
        if max(np.abs(value).max() for value in correct_values.values()) > 1e4:  # it diverges
            problem = replace(problem, lr=0.01)
            correct_values = solve_updates_with_rounding(problem, decimal_places)
        partial_values = {key: value for key, value in correct_values.items() if rng.random() < 0.4}
        for sheet in (correct_values, partial_values, dict(list(correct_values.items())[-2:])):
            counts["honest"] += 1
            if nn.grade(problem, format_answers(sheet, decimal_places)).first_error:
                counts["marked wrong"] += 1
        correct_values = solve_updates_with_rounding(problem, decimal_places)
        for mistake_id in OPTION_MISTAKE_IDS:
            sheet = solve_updates_with_rounding(problem, decimal_places, mistake_id)
            differences = (
                np.abs(sheet[key] - correct_values[key]).max() * 10**decimal_places for key in sheet
            )
            is_bounded = max(np.abs(value).max() for value in sheet.values()) < 1e6
            if (
                is_bounded
                and next((difference for difference in differences if difference > 0.5), 0) > 5.5
            ):
                is_diagnosed = (
                    mistake_id in nn.grade(problem, format_answers(sheet, decimal_places)).mistakes
                )
                counts.update({"planted": 1, "named": is_diagnosed})
                counts.update({f"planted {mistake_id}": 1, f"named {mistake_id}": is_diagnosed})
    return counts


def grade_student_profiles(variants):
    """Return the grades of each student profile on `variants` of the default exam."""
    rng = np.random.default_rng(0)

    def sample_uniform(correct):
        return rng.uniform(-0.3, 0.3, correct.shape)

    def sample_near_zero(correct):
        return rng.choice([-0.003, -0.001, 0, 0.001, 0.002], correct.shape)

    def make_sheet_through_deltas(problem):
        return {
            key: value
            for key, value in make_complete_sheet(problem, 3).items()
            if key in FORWARD_KEYS or "delta" in key
        }

    profiles = {
        **{
            f"{decimal_places} decimals": lambda problem, decimal_places=decimal_places: (
                make_complete_sheet(problem, decimal_places)
            )
            for decimal_places in (2, 3, 4, 6)
        },
        "both δ, then nothing": make_sheet_through_deltas,
        "no work": make_zero_sheet,
        "every δ 0.123": lambda problem: make_follow_through_sheet(
            problem, delta2=0.123, delta1=0.123
        ),
        "every δ invented": lambda problem: make_follow_through_sheet(
            problem, delta2=sample_uniform, delta1=sample_uniform
        ),
        "every δ tiny": lambda problem: make_follow_through_sheet(
            problem, delta2=sample_near_zero, delta1=sample_near_zero
        ),
        **{
            f"δ₂ = {value}": lambda problem, value=value: make_follow_through_sheet(
                problem, delta2=value
            )
            for value in (0, 1, 0.1, 0.002)
        },
        "every δ guessed": make_guessed_sheet,
        "every h 0": lambda problem: make_follow_through_sheet(problem, h1=0, h2=0),
        "the hidden δ invented": lambda problem: make_follow_through_sheet(
            problem, delta1=sample_uniform
        ),
        **{
            mistake_id: lambda problem, mistake_id=mistake_id: make_complete_sheet(
                problem, 3, mistake_id
            )
            for mistake_id in MISTAKE_IDS
            if mistake_id not in ("transposed", "missing_average")  # which need other shapes
        },
    }
    return {
        profile: [nn.grade(problem, make_sheet(problem)) for problem in variants]
        for profile, make_sheet in profiles.items()
    }


def run_single_error_trials(variants, repeat_count):
    """Count the single-error sheets by outcome: only that cell lost, review, or a wrong mark."""
    rng, counts = np.random.default_rng(0), Counter()
    for problem in variants * repeat_count:
        key, sheet = make_single_error_sheet(problem, rng)
        grade = nn.grade(problem, sheet)
        max_mark = grade.mark + sum(grade.review.values())
        is_expected_mark = abs(max_mark - (100 - CELL_POINTS[key])) < 0.05
        counts[
            "wrong mark" if not is_expected_mark else "review" if grade.review else "one cell lost"
        ] += 1
    return counts
