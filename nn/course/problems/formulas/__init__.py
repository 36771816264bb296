"""Formula problems: a list of named formulas, solved by the chain rule. See `kind`."""
