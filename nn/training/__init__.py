"""Training: the data, one step (eager or compiled), the loop around it, and its plots."""
