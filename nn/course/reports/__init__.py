"""The outputs of grading: a sheet's grade, feedback pages and gradebooks."""
