"""`check_backprop`: testing a student's function on generated networks."""
