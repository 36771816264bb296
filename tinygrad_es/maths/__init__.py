"""Formulas for display: one expression tree that can be evaluated, rewritten and printed."""
