"""The guided lesson: eight pages, from the gradient of one weight to autograd.

Each scene is a function from the values of its controls to a view. The controls have few values, so
every view is precomputed. The browser only selects one, and needs no Python.
"""
