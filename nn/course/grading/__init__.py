"""Grading one answer sheet: the rule, follow-through credit and the diagnosis of mistakes."""
