"""Exams: random variants of a problem, their papers and keys, and grading the submissions."""
